cimport cython

from tailtwin.model.program cimport Action
from tailtwin.model.script cimport Ask
from tailtwin.sim.records cimport Call, Job, World


@cython.final
cdef class Scripts:
    cdef World* world
    cdef object handlers
    cdef object env
    cdef dict running  # by the job's address
    cdef dict payloads
    cdef bytes next_input

    cdef int begin(self, Job* job) except -1 nogil
    cdef int next_need(self, Job* job, Action* action) except -1 nogil
    cdef int resume(self, Job* job, void* waiter, Call* answered) except -1 nogil
    cdef int cancel(self, Job* job) except -1 nogil
    cdef int attach_input(self, Call* call) except -1 nogil
    cdef int settle_output(self, Job* job) except -1 nogil
    cdef int _settle(self, Ask ask) except -1
