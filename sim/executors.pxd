from libc.stdint cimport int64_t

from tailtwin.sim.messages cimport Handler, Task, Thread
from tailtwin.sim.records cimport Job, Node

cdef int seat_executors(Node* node, list schedulers) except -1
cdef int swap_policy(Thread* thread, object policy) except -1

cdef int on_call(Thread* thread, Task* task) except -1 nogil
cdef int on_start(Thread* thread, Task* task) except -1 nogil
cdef int on_finish(Thread* thread, Task* task) except -1 nogil
cdef int on_reply(Thread* thread, Task* task) except -1 nogil
cdef int on_timer(Thread* thread, Task* task) except -1 nogil
cdef int on_cancel(Thread* thread, Task* task) except -1 nogil
cdef int on_tick(Thread* thread, Task* task) except -1 nogil
cdef int on_turn(Thread* thread, Task* task) except -1 nogil

cdef int _place(Thread* thread, Task* task) except -1 nogil
cdef int _run(Thread* thread, int index) except -1 nogil
cdef int _resume_later(Thread* thread, Job* job, Task* task, Handler then) except -1 nogil
cdef int _wake(Thread* thread, int core) except -1 nogil
cdef int _ahead_of_agenda(Thread* thread, Task* task, Handler handler) except -1 nogil
cdef int64_t _passing_ns(Thread* thread, Task* task) noexcept nogil
