from libc.stdint cimport int64_t

from tailtwin.model.memory cimport Recycler
from tailtwin.model.recorder cimport LegKind, LegRow, Stage
from tailtwin.sim.clock cimport Clock
from tailtwin.sim.hardware cimport Core, Runner
from tailtwin.sim.messages cimport Thread


# What the meters of one run share.
cdef struct Tracer:
    void* recorder
    Clock* clock
    Recycler meters[1]
    Recycler trails[1]
    Recycler attempts[1]
    int64_t threads_metered
    int64_t attempts_opened


# A thread's clocks at one moment. The last two only ever rise.
cdef struct Reading:
    int64_t now_ns
    int64_t wake_ns
    int64_t run_queue_ns


# A leg that is under way.
cdef struct Trail:
    Trail* next  # among those that wait for the end of a burst
    Tracer* tracer
    Thread* thread  # that has it; NULL while it is in transit
    Stage transit  # what time counts as in transit
    Reading charged  # up to here
    int64_t own_ns  # CPU time that its thread has spent on it since
    int64_t opens_ns  # these two are places in the thread's next burst; 0 for none
    int64_t closes_ns
    LegRow leg[1]


cdef struct Meter:
    Tracer* tracer
    int64_t number
    int64_t wake_ns
    int64_t run_queue_ns
    int64_t queued_ns  # since when it has waited for a core; NEVER if it does not
    int64_t on_core_ns  # since when it has had one; in the future while the core wakes
    bint is_switching  # what lies before `on_core_ns` is a context switch, not a wake-up
    int64_t burst_ns
    Reading begun  # when the burst first had a core
    bint has_begun
    Trail* deferred


cdef int add_meter(Runner* runner, Tracer* tracer) except -1 nogil
cdef void joined_queue(Runner* runner) noexcept nogil
cdef void gained_core(Runner* runner, int64_t wake_ns, int64_t switch_ns) noexcept nogil
cdef int lost_core(Runner* runner, Core* core) except -1 nogil
cdef void burst_begins(Thread* thread, int64_t burst_ns) noexcept nogil
cdef int burst_ended(Thread* thread) except -1 nogil

cdef Trail* open_trail(
    Tracer* tracer, Thread* thread, int64_t request, int64_t attempt, LegKind kind
) except NULL nogil
cdef void move_trail(Trail* trail, Thread* thread, Stage transit) noexcept nogil
cdef int close_trail(Trail* trail) except -1 nogil

cdef Meter* _meter(Runner* runner) noexcept nogil
cdef Reading _read(Tracer* tracer, Thread* thread) noexcept nogil
cdef Reading _within_burst(Meter* meter, Reading end, int64_t place_ns) noexcept nogil
cdef void _defer(Trail* trail) noexcept nogil
cdef void _charge(Trail* trail, Reading reading) noexcept nogil
cdef int64_t _allot(int64_t* stages_ns, Stage stage, int64_t amount_ns, int64_t most_ns) noexcept nogil
cdef int _file(Trail* trail) except -1 nogil
