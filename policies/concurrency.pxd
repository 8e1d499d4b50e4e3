cimport cython
from libc.stdint cimport int64_t

from tailtwin.policies.hooks cimport LIMIT, Hook, bit
from tailtwin.policies.policy cimport Policy
from tailtwin.policies.records cimport Pool


cdef class Concurrency(Policy):
    cdef int ask_pool_size(self, int pool, int64_t now_ns) except -1 nogil
    cdef int _count_in_python(self, Hook hook, int pool, int64_t now_ns) except -1 nogil

    # For compiled policies to override.
    cdef int _limit(self, int pool, int64_t now_ns) noexcept nogil
    cdef int _pool_size(self, int pool, int64_t now_ns) noexcept nogil

    cdef inline int ask_limit(self, int pool, int64_t now_ns) except -1 nogil:
        if cython.unlikely(self.overridden & bit(LIMIT)):
            return self._count_in_python(LIMIT, pool, now_ns)
        return self._limit(pool, now_ns)

    cdef inline Pool* _pool(self, int pool) noexcept nogil:
        return self.view.pool_records + pool
