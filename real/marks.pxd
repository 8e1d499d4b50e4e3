cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.real.messages cimport Header
from tailtwin.real.poller cimport Poller


# A call's way, in order. It may be heard and ended by several parties: a gateway, a relay and its engine.
cpdef enum MarkKind:
    UNUSED
    SENT  # `related` is the caller's job, or 0 for a client, whose `since_ns` is when it was due
    HEARD
    FORWARDED  # by a gateway
    DISPATCHED  # to the thread `subject`, as the job `related`; the attempt was received at `since_ns`
    STARTED  # this and the next are under the job's key
    FINISHED
    RETRIED  # this and the next close an attempt at the function `subject`, on the node `place`
    DECIDED
    ENDED
    ANSWERED

    RAN  # a job did, from `since_ns` and lastly on the core `place`, which it lost for `subject` ns
    WOKEN  # from a job's wait, which began at `since_ns` and was for `subject` ns
    SETTLED  # a request of the kind `subject`, due at `since_ns`


# A thread's last wait for messages, which tells what kept the next of them.
cdef struct Wait:
    int64_t idle_ns  # when it began
    int64_t woke_ns
    int64_t slept  # whether the thread left its core
    int64_t run_queue_ns
    int64_t busy_ns  # with jobs, since then


cdef struct Mark:
    int64_t request
    uint64_t key
    uint64_t related
    int64_t kind
    int64_t at_ns
    int64_t since_ns
    int64_t subject
    int64_t place
    int64_t outcome
    int64_t detached
    Wait wait


cdef struct Schedule:
    int64_t run_queue_ns
    int64_t turns


@cython.final
cdef class Marker:
    cdef object memory
    cdef uint64_t* chunks_taken
    cdef Mark* marks
    cdef Mark* next
    cdef Mark* chunk_end
    cdef Mark unkept[1]
    cdef int64_t epoch_ns
    cdef int schedule_fd
    cdef Wait last_wait
    cdef bint is_running
    cdef Header running[1]
    cdef int64_t run_from_ns
    cdef int64_t lost_ns

    cdef Mark* mark(self, MarkKind kind, Header* call) noexcept nogil
    cdef int wait(self, Poller poller, int64_t until_ns) except -1 nogil
    cdef void sent(self, Header* call, Header* job) noexcept nogil
    cdef void begin_run(self, Header* job) noexcept nogil
    cdef Mark* resume(self, Header* job, MarkKind kind, uint64_t key) noexcept nogil
    cdef void work(self, int64_t amount_ns) noexcept nogil
    cdef int64_t end_run(self) noexcept nogil
    cdef void finish(self, Header* job) noexcept nogil

    cdef bint _has_room_for(self, Header* call) noexcept nogil
    cdef Schedule _schedule(self) noexcept nogil
