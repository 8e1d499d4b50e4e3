from libc.stdint cimport int64_t

from tailtwin.policies.averages cimport Window
from tailtwin.policies.concurrency cimport Concurrency
from tailtwin.policies.hooks cimport Hook
from tailtwin.policies.records cimport CallRecord


cdef class Windowed(Concurrency):
    cdef double initial
    cdef int window_calls
    cdef Window* windows  # by pool

    cdef int _prepare(self) except -1
    cdef void _hear(self, Hook hook, CallRecord* call, int64_t now_ns) noexcept nogil
    cdef int _limit(self, int pool, int64_t now_ns) noexcept nogil

    # For compiled policies to override.
    cdef double _next_limit(self, Window* window, double mean_ns) noexcept nogil
