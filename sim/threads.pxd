from libc.stdint cimport int64_t

from tailtwin.sim.hardware cimport Domain
from tailtwin.sim.messages cimport IDLE, Handler, Route, Task, Thread, append, is_behind, run_in_line

cdef int start(Thread* thread, Domain* domain) except -1 nogil
cdef int serve(Thread* thread) except -1 nogil
cdef int send_at_cost(Thread* sender, Task* task, Route* route, Thread* to) except -1 nogil
cdef int send_after(Thread* thread, Task* task, Route* route, int64_t delay_ns) except -1 nogil
cdef int transmit(Task* task) except -1 nogil
cdef int deliver(void* target) except -1 nogil

cdef int _rest(Thread* thread) except -1 nogil
cdef int _spin(Thread* thread) except -1 nogil
cdef int _on_turn_end(Thread* thread) except -1 nogil
cdef int _burst(Thread* thread, Task* task, int64_t cost_ns) except -1 nogil
cdef int _on_burst_end(void* target) except -1 nogil
cdef int _on_sent(Thread* sender, Task* task) except -1 nogil
cdef int _on_rung(Thread* sender, Task* task) except -1 nogil


cdef inline void spend(Thread* thread, Task* task, int64_t cost_ns, Handler then) noexcept nogil:
    """From a handler: once the thread's earlier tasks are done, use `cost_ns` of CPU and run `then`."""
    task.cost_ns = cost_ns
    task.run = then
    append(thread.agenda, task)


cdef inline int send(Thread* sender, Task* task, Route* route, Thread* to) except -1 nogil:
    """From a handler: pass a task to another thread, or to itself."""
    if not route.free or is_behind(sender) or to.activity != IDLE:
        return send_at_cost(sender, task, route, to)
    return serve(to) if run_in_line(to, task, route) else 0
