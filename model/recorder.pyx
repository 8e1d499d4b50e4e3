"""Keeps the rows that a run records, in bounded memory.

When it is full it drops every second request, whole. The choice hangs on the request's number alone, so what
is left is a fair sample, and two runs or two processes keep the same requests.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cython.view cimport array
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove

from tailtwin.model.memory cimport enlarged

DEFAULT_MAX_BYTES = 128 * 2**20


@cython.final
cdef class Recorder:
    def __init__(self, size_t max_bytes=DEFAULT_MAX_BYTES):
        self.max_bytes, self.is_on = max_bytes, True
        sizes = [sizeof(RequestRow), sizeof(AttemptRow), sizeof(LegRow), sizeof(SliceRow)]
        for table, size_bytes in enumerate(sizes):
            self.tables[table].width = size_bytes // sizeof(int64_t)

    def __dealloc__(self):
        for table in range(<int>TABLE_COUNT):
            free(self.tables[table].cells)

    @property
    def one_in(self):
        """It has kept one request in this many."""
        return int(self.thinning) + 1

    def contents(self, bint hand_over=False):
        """The requests, attempts, legs and slices as buffers: copies, or else its own, which empties it."""
        cdef array cells
        tables = []
        for table in range(<int>TABLE_COUNT):
            rows = &self.tables[table]
            size_bytes = rows.count * rows.width * sizeof(int64_t)
            if not (hand_over and size_bytes):
                tables.append(PyByteArray_FromStringAndSize(<char*>rows.cells, size_bytes))
                continue
            cells = array((size_bytes,), 1, "B", allocate_buffer=False)
            cells.data, cells.callback_free_data = <char*>enlarged(rows.cells, size_bytes), free
            rows.cells, rows.count, rows.capacity = NULL, 0, 0
            tables.append(cells)
        return tables

    cdef int add(self, Table table, void* row) except -1 nogil:
        cdef Rows* rows = &self.tables[<int>table]
        cdef size_t row_bytes = rows.width * sizeof(int64_t)
        if table == SLICES:
            if rows.count * row_bytes >= self.max_bytes // 4:
                return 0
        elif is_sampled(self, (<int64_t*>row)[0]):
            self.used_bytes += row_bytes
        else:
            return 0
        if rows.count == rows.capacity:
            rows.cells = <int64_t*>enlarged(rows.cells, (2 * rows.capacity + 1024) * row_bytes)
            rows.capacity = 2 * rows.capacity + 1024
        memcpy(rows.cells + rows.count * rows.width, row, row_bytes)
        rows.count += 1
        while self.used_bytes > self.max_bytes:
            self._halve()
        return 0

    cdef void _halve(self) noexcept nogil:
        cdef size_t kept, index
        cdef int table
        self.thinning = 2 * self.thinning + 1
        self.used_bytes = 0
        for table in range(<int>SLICES):
            rows = &self.tables[table]
            kept = 0
            for index in range(rows.count):
                row = rows.cells + index * rows.width
                if is_sampled(self, row[0]):
                    memmove(rows.cells + kept * rows.width, row, rows.width * sizeof(int64_t))
                    kept += 1
            rows.count = kept
            self.used_bytes += kept * rows.width * sizeof(int64_t)
