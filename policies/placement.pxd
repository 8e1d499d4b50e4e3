from libc.stdint cimport int64_t

from tailtwin.policies.core_table cimport CoreTable
from tailtwin.policies.hooks cimport FUSE, PLACE, STEAL, Hook, bit
from tailtwin.policies.policy cimport Policy
from tailtwin.policies.records cimport CallRecord


cdef class Placement(Policy):
    cdef CoreTable table
    cdef int own  # the core that asks
    cdef bint steals  # `_steal` is worth asking
    cdef object fusing  # as the constructor was given it
    cdef char* fusion  # by function: a position in `FUSIONS`
    cdef int64_t fusable  # requests that the paper's rule would have fused
    cdef bint fused  # the call that is being placed begins a fused request

    cdef int seat(self) except -1
    cdef int ask_listeners(self) except -1
    cdef int _core_in_python(self, Hook hook, CallRecord* call, int64_t now_ns) except -2 nogil
    cdef bint _fuse_in_python(self, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef bint _fuse(self, CallRecord* call) noexcept nogil

    cdef double _length_ns(self, CallRecord* call) noexcept nogil
    cdef int _any_of(self, int first, int end) noexcept nogil
    cdef int _any_idle(self, int first, int end) noexcept nogil
    cdef int _earliest(self, int first, int end, int64_t now_ns) noexcept nogil
    cdef bint _can_spare(self, int core) noexcept nogil

    # For compiled policies to override.
    cdef int _place(self, CallRecord* call, int64_t now_ns) noexcept nogil
    cdef int _steal(self, int64_t now_ns) noexcept nogil
    cdef int _listeners(self) noexcept nogil

    cdef inline int ask_place(self, CallRecord* call, int64_t now_ns) except -2 nogil:
        if self.overridden & bit(PLACE):
            return self._core_in_python(PLACE, call, now_ns)
        return self._place(call, now_ns)

    cdef inline int ask_steal(self, int64_t now_ns) except -2 nogil:
        if self.overridden & bit(STEAL):
            return self._core_in_python(STEAL, NULL, now_ns)
        return self._steal(now_ns)

    cdef inline bint ask_fuse(self, CallRecord* call, int64_t now_ns) except -1 nogil:
        if self.overridden & bit(FUSE):
            return self._fuse_in_python(call, now_ns)
        return self._fuse(call)
