cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from tailtwin.traces.texts cimport Text, Texts

cdef extern from *:
    """
    #define TAILTWIN_NO_TIME (-((int64_t)1 << 62))
    """
    const int64_t NO_TIME "TAILTWIN_NO_TIME"


# As `spans.Kind` and `spans.Mark`.
cdef enum:
    NO_KIND
    INTERNAL
    SERVER
    CLIENT
    PRODUCER
    CONSUMER


cdef enum:
    FOLLOWS = 1
    COARSE = 2
    NAMED = 4


# A row of the span table.
cdef struct Span:
    uint64_t span_id
    uint64_t parent_id
    int64_t start_ns
    int64_t duration_ns
    int trace
    int service
    int operation
    uint8_t kind
    uint8_t marks


cdef inline Span blank_span() noexcept:
    return Span(0, 0, NO_TIME, NO_TIME, 0, 0, 0, NO_KIND, 0)


cdef inline void set_otlp_times(Span* span, int64_t start_ns, int64_t end_ns) noexcept:
    """OTLP leaves out a time of 0, so 0 is no time."""
    span.start_ns = start_ns if 0 < start_ns < -NO_TIME else NO_TIME
    span.duration_ns = end_ns - start_ns if span.start_ns > 0 and 0 < end_ns < -NO_TIME else NO_TIME


# The columns of a span table, as compiled code reaches them.
cdef class Columns:
    cdef readonly dict columns
    cdef uint64_t* span_id
    cdef uint64_t* parent_id
    cdef int64_t* start_ns
    cdef int64_t* duration_ns
    cdef int* trace
    cdef int* service
    cdef int* operation
    cdef uint8_t* kind
    cdef uint8_t* marks
    cdef int point_at(self, dict columns) except -1
    cdef Span row(self, Py_ssize_t at) noexcept


@cython.final
cdef class Collector(Columns):
    cdef readonly Texts trace_ids
    cdef readonly Texts names
    cdef readonly Py_ssize_t count
    cdef Py_ssize_t capacity
    cdef Texts kind_words
    cdef bytearray kinds  # by word
    cdef int add(self, Span* span) except -1
    cdef int kind_of(self, Text word) except -1
    cdef int _make_room(self, Py_ssize_t count) except -1
    cdef int _resize(self, Py_ssize_t capacity) except -1
