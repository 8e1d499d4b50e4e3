cimport cython
from libc.stdint cimport int64_t

from tailtwin.policies.hooks cimport RANK, SHED_HOOK, bit
from tailtwin.policies.policy cimport Policy
from tailtwin.policies.records cimport CallRecord


cdef class Ordering(Policy):
    cdef int _rank_in_python(self, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef bint _shed_in_python(self, CallRecord* call, int64_t now_ns) except -1 nogil

    # For compiled policies to override.
    cdef double _rank(self, CallRecord* call, int64_t now_ns) noexcept nogil
    cdef bint _shed(self, CallRecord* call, int64_t now_ns) noexcept nogil

    cdef inline int ask_rank(self, CallRecord* call, int64_t now_ns) except -1 nogil:
        """Sets `call.rank`."""
        if cython.unlikely(self.overridden & bit(RANK)):
            return self._rank_in_python(call, now_ns)
        call.rank = self._rank(call, now_ns)
        return 0

    cdef inline bint ask_shed(self, CallRecord* call, int64_t now_ns) except -1 nogil:
        if cython.unlikely(self.overridden & bit(SHED_HOOK)):
            return self._shed_in_python(call, now_ns)
        return self._shed(call, now_ns)
