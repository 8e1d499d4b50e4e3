from libc.stdint cimport int64_t

from tailtwin.model.memory cimport Arena
from tailtwin.model.recorder cimport AttemptRow, LegKind, Recorder
from tailtwin.policies.records cimport CallRecord, Outcome
from tailtwin.sim.clock cimport Clock
from tailtwin.sim.messages cimport Task, Thread
from tailtwin.sim.meters cimport Tracer, Trail
from tailtwin.sim.records cimport Call, Job, Request, World

cdef Tracer* new_tracer(Arena arena, Clock* clock, Recorder recorder) except NULL
cdef bint is_traced(World* world, Request* request) noexcept nogil
cdef int trace_request(World* world, Request* request, Outcome outcome) except -1 nogil

cdef int trace_call(Thread* thread, Call* call, int64_t parent) except -1 nogil
cdef void trace_queueing(Call* call) noexcept nogil
cdef void trace_dispatch(Call* call, Job* job, CallRecord* record) noexcept nogil
cdef int trace_run(Thread* thread, Job* job) except -1 nogil
cdef int trace_wait(Thread* thread, Job* job, Task* timer) except -1 nogil
cdef int trace_finish(Thread* thread, Job* job) except -1 nogil
cdef int trace_report(Job* job, Call* call) except -1 nogil
cdef int trace_verdict(
    Thread* thread, Call* call, Outcome outcome, int64_t latency_ns, bint retried
) except -1 nogil
cdef int trace_answer(World* world, Call* call) except -1 nogil

cdef void trace_send(Thread* sender, Task* task) noexcept nogil
cdef void trace_transit(Task* task) noexcept nogil
cdef void trace_delivery(Task* task) noexcept nogil
cdef int end_leg(Task* task) except -1 nogil

cdef Tracer* _tracer(World* world) noexcept nogil
cdef Trail* _trail(Task* task) noexcept nogil
cdef AttemptRow* _attempt(Call* call) noexcept nogil
cdef int _open_attempt(Thread* thread, Call* call) except -1 nogil
cdef int _open_leg(
    Thread* thread, Task* task, Request* request, int64_t attempt, LegKind kind
) except -1 nogil
cdef void _leave_queue(Trail* trail, int64_t received_ns) noexcept nogil
