from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.draws cimport Stream
from tailtwin.model.memory cimport Arena
from tailtwin.policies.hooks cimport Hook
from tailtwin.policies.records cimport CallRecord
from tailtwin.policies.views cimport View


cdef extern from "Python.h":
    unsigned long PyThread_get_thread_ident()
    int PyThreadState_SetAsyncExc(unsigned long thread, void* exception)


cdef class Policy:
    cdef readonly View view
    cdef public object random
    cdef Stream stream[1]
    cdef Arena arena
    cdef tuple arguments
    cdef list overrides  # by hook: the bound method, where Python code overrides it
    cdef unsigned overridden  # a bit for each of those
    cdef unsigned listening  # a bit for each hook that anything listens to
    cdef readonly int64_t consultations  # odd while its Python code runs
    cdef readonly unsigned long consulting_thread
    cdef bint is_interrupted
    cdef bint contained  # a fault is kept in `fault`, and not raised
    cdef bint faulty
    cdef readonly object fault
    cdef int64_t period_ns
    cdef int64_t timer_ns  # when on_timer is next due

    cdef int attach(self, View view, uint64_t key, int64_t now_ns) except -1
    cdef int tell(self, Hook hook, CallRecord* call, int64_t now_ns) except -1 nogil
    cdef int tick(self, int64_t now_ns) except -1 nogil
    cdef object consult(self, Hook hook, object subject, int64_t now_ns)
    cdef int refuse(self, Hook hook, object answer, str expected) except -1
    cdef object _call(self, Hook hook, object subject, int64_t now_ns)
    cdef int _fail(self, object error) except -1
    cdef void* _state_per_pool(self, size_t size_bytes) except NULL

    # For compiled policies to override.
    cdef int _prepare(self) except -1
    cdef void _hear(self, Hook hook, CallRecord* call, int64_t now_ns) noexcept nogil
