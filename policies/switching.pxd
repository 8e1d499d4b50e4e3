cimport cython
from libc.stdint cimport int64_t

from tailtwin.policies.pools cimport Pools
from tailtwin.policies.records cimport CallRecord
from tailtwin.policies.staffing cimport Staffing

cdef enum:
    MOST_TALLIED = 256


@cython.final
cdef class Switching:
    cdef Pools pools
    cdef Staffing staffing[1]
    cdef int leftovers  # running calls whose threads have no place in the present model
    cdef int64_t leftovers_began_ns  # at the latest
    cdef readonly int64_t switches
    cdef Staffing used[MOST_TALLIED]
    cdef int64_t arrivals[MOST_TALLIED]  # under each of those
    cdef int used_count
    cdef int in_use

    cdef bint change_to(self, Staffing* staffing, int64_t now_ns) noexcept nogil
    cdef void note_end(self, CallRecord* call) noexcept nogil
    cdef void _size_pools(self) noexcept nogil

    cdef inline void note_arrival(self) noexcept nogil:
        self.arrivals[self.in_use] += 1
