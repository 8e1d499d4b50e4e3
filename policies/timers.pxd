cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.memory cimport Arena
from tailtwin.policies.records cimport CallRecord, Lane


@cython.final
cdef class Timers:
    cdef Arena arena
    cdef Lane* lanes
    cdef int count
    cdef int64_t start(self, CallRecord* calls, int call, int lane, int64_t now_ns) noexcept nogil
    cdef void stop(self, CallRecord* calls, int call) noexcept nogil
    cdef int earliest(self, CallRecord* calls) noexcept nogil
