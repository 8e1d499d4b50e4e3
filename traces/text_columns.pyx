"""Codes and ids for a polars column of text, which is read where it lies, through Arrow's C interface.

Spaces around a cell do not count, and a null is an empty cell.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from tailtwin.traces.texts cimport Text, Texts, id_of, says, text_at

ZERO_ID = 2**64 - 1

# As in Arrow's specification. Of a stream, which its capsule owns, only the first two members are needed.
cdef struct Schema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    void* children
    void* dictionary
    void (*release)(Schema*) noexcept
    void* private_data


cdef struct Chunk:
    int64_t length, null_count, offset, n_buffers, n_children
    const char** buffers  # which cells are not null, the views, and then their longer texts
    void* children
    void* dictionary
    void (*release)(Chunk*) noexcept
    void* private_data


cdef struct Stream:
    int (*get_schema)(Stream*, Schema*) noexcept
    int (*get_next)(Stream*, Chunk*) noexcept


cdef struct View:
    int32_t size, prefix, buffer, offset


cdef enum:
    INLINE_BYTES = 12  # A text this short lies in its view, from `prefix` on.


@cython.final
cdef class _Cursor:
    cdef object capsule  # owns the stream
    cdef Stream* stream
    cdef Chunk chunk
    cdef int64_t taken

    def __init__(self, column):
        cdef Schema schema
        self.capsule = column.__arrow_c_stream__()
        self.stream = <Stream*>PyCapsule_GetPointer(self.capsule, b"arrow_array_stream")
        if self.stream.get_schema(self.stream, &schema):
            raise RuntimeError("polars gave a column with no type")
        layout = <bytes>schema.format
        schema.release(&schema)
        if layout != b"vu":
            raise TypeError(f"expected a column of string views, not of {layout!r}")

    def __dealloc__(self):
        if self.chunk.release:
            self.chunk.release(&self.chunk)

    cdef inline Text take(self) except *:
        while self.taken == self.chunk.length:
            if self.chunk.release:
                self.chunk.release(&self.chunk)
            if self.stream.get_next(self.stream, &self.chunk) or not self.chunk.release:
                raise RuntimeError("polars gave fewer cells than its column has")
            self.taken = 0
        cdef int64_t row = self.chunk.offset + self.taken
        cdef const char** buffers = self.chunk.buffers
        cdef View* view = <View*>buffers[1] + row
        self.taken += 1
        if buffers[0] and not buffers[0][row >> 3] >> (row & 7) & 1:
            return text_at(view, 0)
        if view.size <= INLINE_BYTES:
            return _trimmed(text_at(&view.prefix, view.size))
        return _trimmed(text_at(buffers[2 + view.buffer] + view.offset, view.size))


cdef inline Text _trimmed(Text text) noexcept:
    cdef const char* start = text.start
    cdef const char* end = text.start + text.size
    while start < end and (_is_space(start[0]) or (end - start > 1 and _is_no_break_space(start))):
        start += 1 if _is_space(start[0]) else 2
    while start < end and (_is_space(end[-1]) or (end - start > 1 and _is_no_break_space(end - 2))):
        end -= 1 if _is_space(end[-1]) else 2
    return text_at(start, end - start)


cdef inline bint _is_space(char byte) noexcept:
    return byte in b" \t\r"


cdef inline bint _is_no_break_space(const char* at) noexcept:
    return says(text_at(at, 2), b"\xc2\xa0")


def codes_of(column, Texts texts):
    cdef _Cursor cursor = _Cursor(column)
    codes = np.empty(len(column), np.int32)
    cdef int[::1] out = codes
    for row in range(out.shape[0]):
        out[row] = texts.code(cursor.take())
    return codes


def ids_of(column):
    """0 for an empty cell. Tables that number their spans may begin at 0, which gives ZERO_ID."""
    cdef _Cursor cursor = _Cursor(column)
    ids = np.empty(len(column), np.uint64)
    cdef uint64_t[::1] out = ids
    cdef uint64_t zero_id = ZERO_ID
    cdef Text text
    for row in range(out.shape[0]):
        text = cursor.take()
        out[row] = id_of(text) or zero_id if text.size else 0
    return ids
