from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.draws cimport Stream
from tailtwin.model.memory cimport Arena
from tailtwin.policies.hooks cimport Hook
from tailtwin.policies.records cimport CallRecord
from tailtwin.policies.views cimport View


cdef class Policy:
    cdef readonly View view
    cdef public object random
    cdef Stream stream[1]
    cdef Arena arena
    cdef tuple arguments
    cdef list overrides  # by hook: the bound method, where Python code overrides it
    cdef unsigned overridden  # a bit for each of those
    cdef unsigned listening  # a bit for each hook that anything listens to
    cdef int64_t period_ns
    cdef int64_t timer_ns  # when on_timer is next due

    cdef int attach(self, View view, uint64_t key, int64_t now_ns) except -1
    cdef int tell(self, Hook hook, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef int tick(self, int64_t now_ns) except -1 nogil
    cdef object blame(self, Hook hook, object error)
    cdef object refuse(self, Hook hook, object answer, str expected)
    cdef void* _state_per_pool(self, size_t size_bytes) except NULL
    cdef int _tell_python(self, Hook hook, CallRecord* call, int64_t now_ns) except -1

    # For compiled policies to override.
    cdef int _prepare(self) except -1
    cdef void _hear(self, Hook hook, CallRecord* call, int64_t now_ns) noexcept nogil
