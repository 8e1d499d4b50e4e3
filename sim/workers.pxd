from libc.stdint cimport int64_t

from tailtwin.model.program cimport Action
from tailtwin.sim.messages cimport Task, Thread
from tailtwin.sim.records cimport Job, Request, World

cdef int on_start(Thread* thread, Task* task) except -1 nogil
cdef int on_reply(Thread* thread, Task* task) except -1 nogil
cdef int on_cancel(Thread* thread, Task* task) except -1 nogil
cdef int on_timer(Thread* thread, Task* task) except -1 nogil
cdef int advance(Thread* thread, Task* task) except -1 nogil
cdef Job* take_reply(Thread* thread, Task* task) except NULL nogil
cdef Job* take_timer(Thread* thread, Task* task) except NULL nogil

cdef int _join(Thread* thread, Task* task) except -1 nogil
cdef int _give_up(World* world, Job* job) except -1 nogil
cdef int _call(Thread* thread, Job* job, Action* action) except -1 nogil
cdef int _finish(Thread* thread, Job* job) except -1 nogil
cdef int64_t _count_arrival(World* world, Request* request, int join) except -1 nogil
