cimport cython
from libc.stdint cimport int64_t, uint64_t


@cython.final
cdef class Arrivals:
    cdef uint64_t key
    cdef bint even
    cdef object recording  # owns `recorded_ns`
    cdef int64_t* recorded_ns
    cdef bint is_recorded
    cdef object load
    cdef object pacing  # owns `paced_gaps`
    cdef double* paced_gaps  # they come round and round, from paced connections or from a tape
    cdef int64_t turns  # how many they are
    cdef int64_t first_turn
    cdef int64_t connections  # 0 unless the load is paced
    cdef double gap_ns  # the mean at today's rate; 0 while the rate is 0
    cdef double due_ns  # kept unrounded, so that rounding does not add up
    cdef double gaps_owed  # how many mean gaps remain to the next arrival while the rate is 0
    cdef double coming_gaps  # drawn one request ahead, so that nothing waits for the draw
    cdef readonly int64_t number  # of the next request
    cdef readonly int64_t next_ns  # when it is due, or NEVER
    cdef void advance(self) noexcept nogil
    cpdef void set_rate(self, int64_t now_ns, double rate_rps) noexcept
    cdef void _place(self, double from_ns, double gaps) noexcept nogil
