from libc.stdint cimport int64_t

from tailtwin.policies.policy cimport Policy
from tailtwin.policies.pools cimport Pools
from tailtwin.policies.staffing cimport Staffing


cdef class Threading(Policy):
    cdef Pools pools
    cdef Staffing chosen[1]
    cdef Staffing answered[1]  # by Python code
    cdef object last_answer

    cdef Staffing* ask_threads(self, int64_t now_ns) except NULL nogil
    cdef int _calls_in_hand(self) noexcept nogil

    # For compiled policies to override.
    cdef Staffing* _choose(self, int64_t now_ns) noexcept nogil
