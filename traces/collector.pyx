"""The span table while it is being read. Every file of an import adds its rows to the same one."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

import numpy as np

from tailtwin.traces.texts cimport Text, Texts

from tailtwin.traces import spans


cdef class Columns:
    cdef int point_at(self, dict columns) except -1:
        self.columns = columns
        address = {name: columns[name].ctypes.data for name in spans.COLUMN_TYPES}
        self.span_id = <uint64_t*><size_t>address["span_id"]
        self.parent_id = <uint64_t*><size_t>address["parent_id"]
        self.start_ns = <int64_t*><size_t>address["start_ns"]
        self.duration_ns = <int64_t*><size_t>address["duration_ns"]
        self.trace = <int*><size_t>address["trace"]
        self.service = <int*><size_t>address["service"]
        self.operation = <int*><size_t>address["operation"]
        self.kind = <uint8_t*><size_t>address["kind"]
        self.marks = <uint8_t*><size_t>address["marks"]
        return 0

    cdef Span row(self, Py_ssize_t at) noexcept:
        return Span(
            self.span_id[at], self.parent_id[at], self.start_ns[at], self.duration_ns[at], self.trace[at],
            self.service[at], self.operation[at], self.kind[at], self.marks[at],
        )


@cython.final
cdef class Collector(Columns):
    def __init__(self):
        self.trace_ids, self.names, self.kind_words = Texts(), Texts(), Texts()
        self.kinds = bytearray(1)
        self.columns = {name: np.empty(0, dtype) for name, dtype in spans.COLUMN_TYPES.items()}

    def extend(self, Py_ssize_t count, **columns):
        """Add `count` rows. Columns that are left out are 0."""
        self._make_room(self.count + count)
        for name, values in columns.items():
            self.columns[name][self.count : self.count + count] = values
        self.count += count

    def table(self):
        """Ends the collecting."""
        self._resize(self.count)
        return spans.SpanTable(self.trace_ids, self.names, **self.columns)

    cdef int add(self, Span* span) except -1:
        cdef Py_ssize_t at = self.count
        if at == self.capacity:
            self._make_room(at + 1)
        self.span_id[at], self.parent_id[at] = span.span_id, span.parent_id
        self.start_ns[at], self.duration_ns[at] = span.start_ns, span.duration_ns
        self.trace[at], self.service[at], self.operation[at] = span.trace, span.service, span.operation
        self.kind[at], self.marks[at] = span.kind, span.marks
        self.count += 1
        return 0

    cdef int kind_of(self, Text word) except -1:
        cdef int code = self.kind_words.code(word)
        if code == len(self.kinds):
            spelled = self.kind_words[code].strip().lower()
            self.kinds.append(spans.KIND_OF_WORD.get(spelled, spans.UNKNOWN_KIND))
        return self.kinds[code]

    cdef int _make_room(self, Py_ssize_t count) except -1:
        if count > self.capacity:
            spans.check_span_count(count)
            self._resize(min(count + count // 4 + 1024, spans.MAX_SPANS))
        return 0

    cdef int _resize(self, Py_ssize_t capacity) except -1:
        for column in self.columns.values():
            column.resize(capacity, refcheck=False)  # in place, so that a large table is never held twice
        self.capacity = capacity
        return self.point_at(self.columns)
