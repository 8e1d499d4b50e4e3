cimport cython
from libc.stdint cimport int64_t, uint8_t

from tailtwin.traces.activity cimport Activity, RecordedCall
from tailtwin.traces.inlining cimport Inliner
from tailtwin.traces.texts cimport Texts
from tailtwin.traces.tree cimport Node, Tree


# As `forest.REQUEST`.
cdef struct Request:
    int64_t arrival_ns
    int64_t recorded_ns
    int trace
    int first_call
    int64_t is_rooted


# A service's operation.
cdef struct Source:
    int open_calls  # on the path from the request's top
    int functions[4]  # by level, plus 1


@cython.final
cdef class CallWriter:
    cdef Tree tree
    cdef Inliner inliner
    cdef const int[::1] general_name
    cdef const uint8_t[::1] kind_by_name
    cdef Texts source_keys
    cdef Source* sources
    cdef int source_room
    cdef int[::1] pending
    cdef RecordedCall[::1] calls
    cdef Activity[::1] activities
    cdef Request[::1] requests
    cdef readonly list origins
    cdef readonly int call_count
    cdef readonly int activity_count
    cdef readonly int request_count

    cpdef int write(self, const int[::1] rows, const int[::1] bounds) except -1
    cdef int _request(self, int top) except -1
    cdef int _call(self, int entry, int function) except -1
    cdef int _source(self, Node* node) except -1
    cdef int _function(self, Node* node, Source* source) except -1
