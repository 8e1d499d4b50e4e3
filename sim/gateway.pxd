from tailtwin.sim.messages cimport Task, Thread

cdef int on_call(Thread* thread, Task* task) except -1 nogil
cdef int on_answer(Thread* thread, Task* task) except -1 nogil

cdef int _forward(Thread* thread, int index) except -1 nogil
