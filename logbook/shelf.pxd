cimport cython
from libc.stdint cimport int64_t

from tailtwin.logbook.view cimport View


@cython.final
cdef class Cursor:
    cdef public int64_t position


@cython.final
cdef class Shelf:
    cdef readonly object port
    cdef readonly View view
    cdef readonly str name
    cdef readonly str family
    cdef readonly Cursor cursor
    cdef readonly int64_t floor
    cdef bint _is_pinned

    cpdef Shelf sibling(self, str part)
    cpdef Shelf pinned(self)
    cdef int64_t locate(self, object tag, int64_t bound, bint forward) except -2
    cdef Shelf _copy(self, str name)
    cdef int _note(self, int64_t position, int64_t floor) except -1
