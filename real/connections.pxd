from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Arena
from tailtwin.model.sampler cimport Sampler
from tailtwin.real.alarms cimport Alarms


cdef struct Request:
    int64_t number
    int64_t due_ns
    int kind
    int unanswered  # of its external calls
    bint failed
    bint was_shed
    bint measured
    uint64_t key
    Request* behind  # the next to wait for its connection


cdef struct Connection:
    Request* holder
    Request* last  # of those that wait behind it


cdef class Connections:
    cdef Arena arena
    cdef Connection* records
    cdef int count
    cdef bint timed_from_send
    cdef Sampler lateness[1]
    cdef Sampler transit[1]
    cdef Alarms alarms[1]

    cdef int offer(self, Request* request) except -1 nogil
    cdef Request* next_to_send(self, int64_t now_ns) except? NULL nogil
    cdef int release(self, Request* request, int64_t now_ns) except -1 nogil
    cdef int _depart(self, Request* request, int64_t now_ns) except -1 nogil
