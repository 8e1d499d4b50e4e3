cimport cython
from libc.stdint cimport int64_t

from tailtwin.policies.core_table cimport CoreTable
from tailtwin.policies.dispatcher cimport Dispatcher
from tailtwin.policies.hooks cimport Hook
from tailtwin.policies.placement cimport Placement
from tailtwin.policies.records cimport CallRecord, Outcome
from tailtwin.policies.tasks cimport Executor


@cython.final
cdef class Scheduler:
    cdef readonly Dispatcher dispatcher
    cdef readonly Placement placement
    cdef readonly int listeners  # the cores that take connections, counted from the first
    cdef CoreTable table
    cdef Executor* core
    cdef int target  # of the task that was opened last
    cdef bint beginning  # the running task is its call's first

    cdef int open(self, int call, int parent, int64_t now_ns) except -2 nogil
    cdef int post(self, int task) noexcept nogil
    cdef int summon(self, int target) noexcept nogil
    cdef int take(self, int64_t now_ns) except -2 nogil
    cdef int finish(self, int task, Outcome outcome, int64_t now_ns) except -2 nogil
    cdef int open_continuation(self, int task, int64_t now_ns) except -2 nogil
    cdef int close(self, int task, int64_t now_ns) except -1 nogil
    cdef void rest(self, int64_t now_ns) noexcept nogil
    cdef int cancel(self, int task) noexcept nogil
    cdef int tick(self, int64_t now_ns) except -1 nogil
    cdef int swap(self, object policy, int64_t now_ns) except -1

    cdef int _claim(self, int victim, int64_t now_ns) noexcept nogil
    cdef void _charge(self, int64_t now_ns) noexcept nogil
    cdef int _rank_continuation(self, int task, int parent, int64_t now_ns) except -1 nogil
    cdef int _rank_again(self, int64_t now_ns) except -1
    cdef inline int _tell(self, Hook hook, CallRecord* call, int64_t now_ns) except -1 nogil
