from libc.stdint cimport int64_t

from tailtwin.policies.averages cimport Demand
from tailtwin.policies.concurrency cimport Concurrency
from tailtwin.policies.hooks cimport Hook
from tailtwin.policies.mean cimport Mean
from tailtwin.policies.records cimport CallRecord


cdef class LittlesLaw(Concurrency):
    cdef double coefficient
    cdef double exponent
    cdef double alpha
    cdef Demand* demands  # by pool

    cdef int _prepare(self) except -1
    cdef void _hear(self, Hook hook, CallRecord* call, int64_t now_ns) noexcept nogil
    cdef int _hint(self, int pool, bint with_queueing) noexcept nogil
    cdef inline void _add(self, Mean* average, double sample) noexcept nogil
