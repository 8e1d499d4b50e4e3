cimport cython
from libc.stdint cimport int64_t

from tailtwin.policies.hooks cimport PICK, bit
from tailtwin.policies.policy cimport Policy
from tailtwin.policies.records cimport CallRecord, NodeLoads


cdef class Balancer(Policy):
    cdef list nodes_of  # by function: the views of the nodes that have it
    cdef int _pick_in_python(self, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef int _any_of(self, int count) noexcept nogil

    # For compiled policies to override. Returns a position in `nodes`.
    cdef int _pick(self, CallRecord* call, NodeLoads nodes, int count) noexcept nogil

    cdef inline int ask_pick(
        self, CallRecord* call, NodeLoads nodes, int count, int64_t now_ns
    ) except -1 nogil:
        if cython.unlikely(self.overridden & bit(PICK)):
            return self._pick_in_python(call, now_ns)
        return self._pick(call, nodes, count) if count > 1 else 0
