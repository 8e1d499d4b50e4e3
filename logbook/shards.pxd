from libc.stdint cimport int64_t

from tailtwin.logbook.machine cimport Machine


cdef class Shards(Machine):
    cpdef int64_t needs(self, bytes state) except -1
