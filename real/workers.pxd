from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Arena, Recycler
from tailtwin.model.plan cimport Plan
from tailtwin.model.program cimport Action, Walk
from tailtwin.real.alarms cimport Alarms
from tailtwin.real.joins cimport Joins
from tailtwin.real.links cimport Link
from tailtwin.real.marks cimport Marker
from tailtwin.real.messages cimport Header, Message
from tailtwin.real.poller cimport Poller


# One attempt at a call. It lasts until it has ended and none of its waits and calls is open.
cdef struct Job:
    Walk walk[1]
    Header call[1]
    void* script  # if a handler runs it
    int references
    bint reported  # the engine has been sent its end
    bint was_shed
    bint at_join  # it waits for its gateway's count


# A wait or a call that a job has open.
cdef struct Note:
    Job* job
    void* waiter
    int64_t from_ns  # of a wait
    int64_t amount_ns


ctypedef Job** Jobs


cdef class Host:
    cdef int serve(self, int64_t until_ns) except -1 nogil
    cdef int send(self) except -1 nogil
    cdef bint work(self, int64_t amount_ns) except -1 nogil


cdef class Worker:
    cdef Host host  # None if it has its thread to itself
    cdef Plan plan
    cdef Poller poller
    cdef Marker marker  # None unless the run is recorded
    cdef Joins joins
    cdef Arena arena
    cdef Link link[1]
    cdef Alarms alarms[1]
    cdef Recycler jobs[1]
    cdef Recycler notes[1]
    cdef Recycler strands[1]
    cdef Jobs unreported  # by the low half of the tag
    cdef size_t capacity
    cdef uint64_t requests_key
    cdef bint interrupted  # `serve` is to return

    cdef int serve(self, int64_t until_ns) except -1 nogil
    cdef int work(self, int64_t amount_ns) except -1 nogil
    cdef int wait(self, Job* job, void* waiter, int64_t amount_ns) except -1 nogil
    cdef int call(self, Job* job, Action* action, const char* payload, size_t size_bytes) except -1 nogil
    cdef int finish(self, Job* job, bint failed, const char* payload, size_t size_bytes) except -1 nogil
    cdef void release(self, Job* job) noexcept nogil

    # For the worker that runs handlers to override.
    cdef int take_turn(self) except -1 nogil
    cdef int begin_script(self, Job* job, Message* message) except -1 nogil
    cdef int resume_script(self, Job* job, void* waiter, Message* answer) except -1 nogil
    cdef int cancel_script(self, Job* job) except -1 nogil

    cdef inline int _send(self) except -1 nogil
    cdef inline int _put_down(self) except -1 nogil
    cdef int _hear(self, Message* message) except -1 nogil
    cdef int _begin(self, Message* message) except -1 nogil
    cdef int _resume(self, uint64_t tag, Message* answer) except -1 nogil
    cdef int _cancel(self, uint64_t tag) except -1 nogil
    cdef int _ask_at_join(self, Job* job, int join) except -1 nogil
    cdef int _pass_join(self, Job* job, Message* answer) except -1 nogil
    cdef int _advance(self, Job* job) except -1 nogil
    cdef uint64_t _note(self, Job* job, void* waiter) except 0 nogil
