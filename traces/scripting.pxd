cimport cython
from libc.stdint cimport int64_t

from tailtwin.traces.activity cimport Activity, RecordedCall
from tailtwin.traces.tree cimport Rank


@cython.final
cdef class Scripter:
    cdef const RecordedCall[::1] calls
    cdef const Activity[::1] activities
    cdef const int[::1] first_activity
    cdef const int[::1] body_of
    cdef int64_t[::1] steps
    cdef int[::1] first_step
    cdef readonly int64_t step_count
    cdef object arena
    # For the activities of one stage.
    cdef Rank* ranks
    cdef int* before
    cdef int* after
    cdef int* ended
    # For the calls of one function.
    cdef double own_ns
    cdef double path_ns
    cdef int* callee_calls
    cdef int* callee_path_calls
    cdef list callees

    cpdef tuple write_function(self, const int[::1] order, int first_body, int end_body)
    cdef int _call(self, int call) except -1
    cdef int _parallel(self, const Activity* stage, int count) except -1
    cdef void _chain(self, const Activity* stage, int count) noexcept
    cdef int _activity(self, const Activity* activity, int64_t delay_ns, bint is_on_path) except -1
    cdef void _timed(self, int verb, int64_t time_ns, bint is_on_path) noexcept
    cdef void _step(self, int verb, int64_t amount) noexcept
