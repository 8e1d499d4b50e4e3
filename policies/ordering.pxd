from libc.stdint cimport int64_t

from tailtwin.policies.policy cimport Policy
from tailtwin.policies.records cimport CallRecord


cdef class Ordering(Policy):
    cdef int ask_rank(self, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef bint ask_shed(self, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef int _rank_in_python(self, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef bint _shed_in_python(self, CallRecord* call, int64_t now_ns) except -1 nogil

    # For compiled policies to override.
    cdef double _rank(self, CallRecord* call, int64_t now_ns) noexcept nogil
    cdef bint _shed(self, CallRecord* call, int64_t now_ns) noexcept nogil
