from libc.stdint cimport int64_t

from tailtwin.logbook.shelf cimport Shelf


cdef class Machine:
    cdef readonly Shelf shelf

    cpdef int64_t needs(self, bytes state) except -1
    cdef bytes state_at_hand(self, str name, int64_t before)
    cdef bint _can_start_at(self, object checkpoint, int64_t floor, int64_t before) except -1
