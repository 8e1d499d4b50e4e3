cimport cython
from libc.stdint cimport int64_t, uint64_t


@cython.final
cdef class Joins:
    cdef object memory
    cdef int count
    cdef uint64_t* slots

    cdef int64_t count_arrival(self, int64_t request, int join) noexcept nogil
