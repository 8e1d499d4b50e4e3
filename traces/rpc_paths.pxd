cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t

from tailtwin.traces.collector cimport Collector, Span
from tailtwin.traces.texts cimport Text, Texts
from tailtwin.traces.tree cimport Rank


# As `alibaba.ROW`.
cdef struct Row:
    int64_t start_ns
    int64_t rt_ns  # negative for the callee's own view
    int trace
    int path
    int caller  # these three are names
    int callee
    int interface
    uint16_t instances  # a hash of them
    uint8_t is_message
    uint8_t has_twin  # its layout records such a call at both ends


# One call, from one row or two.
cdef struct Call:
    Row row[1]  # the caller's, if there are two
    int64_t served_ns  # the callee's own view if there are two, or else NO_TIME
    int parent
    bint is_merged  # into its twin


@cython.final
cdef class SpanMaker:
    cdef Row[::1] table
    cdef Texts paths
    cdef Collector spans
    cdef object arena
    cdef Call* calls
    cdef int count
    cdef Rank* ranks
    cdef int64_t duplicates
    cdef int64_t reused_paths
    cdef int64_t missing_levels
    cdef int64_t names_from_twins
    cdef int64_t implied_callers

    cpdef int make(self, const int[::1] rows, const int[::1] bounds) except -1
    cdef void _load(self, const int* rows, int count) noexcept
    cdef void _pair_twins(self) noexcept
    cdef bint _merge(self, Call* asking, Call* serving) noexcept
    cdef void _index_paths(self) noexcept
    cdef int _parent_of(self, Call* call) noexcept
    cdef int _caller_among(self, int first, Call* call) noexcept
    cdef int _write(self) except -1
    cdef int _write_implied_caller(self, Row* first_top, int64_t start_ns, int64_t end_ns) except -1


cdef int64_t _length_ns(Row* row) noexcept
cdef bint _agree(int name, int other) noexcept
