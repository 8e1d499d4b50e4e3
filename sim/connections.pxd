cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.sampler cimport Sampler
from tailtwin.sim.records cimport Connection, Note, Request, Submit, World


@cython.final
cdef class Connections:
    cdef World* world
    cdef Submit submit
    cdef Connection* records
    cdef int64_t count
    cdef Sampler lateness[1]
    cdef Sampler transit[1]
    cdef bint timed_from_send

    cdef int open(self, World* world, object load, Submit submit) except -1
    cdef int offer(self, Request* request) except -1 nogil
    cdef int free(self, Request* request) except -1 nogil

    cdef int _send(self, Note* note) except -1 nogil


cdef int _on_noticed(void* target) except -1 nogil
cdef int _on_arrived(void* target) except -1 nogil
