from libc.stdint cimport int64_t

from tailtwin.policies.policy cimport Policy
from tailtwin.policies.records cimport CallRecord, NodeLoads


cdef class Balancer(Policy):
    cdef list nodes_of  # by function: the views of the nodes that have it
    cdef int ask_pick(self, CallRecord* call, NodeLoads nodes, int count, int64_t now_ns) except -1 nogil
    cdef int _pick_in_python(self, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef int _any_of(self, int count) noexcept nogil

    # For compiled policies to override. Returns a position in `nodes`.
    cdef int _pick(self, CallRecord* call, NodeLoads nodes, int count) noexcept nogil
