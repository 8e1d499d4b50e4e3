"""Turns names into small codes and ids into numbers, with no Python object for each."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

import numpy as np

from tailtwin.model.draws cimport derive
from tailtwin.model.memory cimport enlarged

from tailtwin.model.errors import InputError

MAX_TEXT_BYTES = 2**30

cdef enum:
    HEX_DIGITS = 16  # of 64 bits
    NOT_HEX = 16

cdef unsigned char[256] DIGITS = [
    int(chr(byte), 16) if chr(byte) in "0123456789abcdefABCDEF" else NOT_HEX for byte in range(256)
]


cdef uint64_t id_of(Text text) noexcept:
    """One number for an id, whatever its case and padding: its value if it is hex, or else a hash."""
    cdef uint64_t value = 0
    cdef unsigned char seen = 0, digit
    cdef Py_ssize_t at
    while text.size > HEX_DIGITS and text.start[0] == c"0":
        text = text_at(text.start + 1, text.size - 1)
    for at in range(text.size):
        digit = DIGITS[<unsigned char>text.start[at]]
        seen |= digit
        value = value << 4 | digit
    if seen < NOT_HEX and text.size <= HEX_DIGITS:
        return value
    value = 0
    for at in range(text.size):
        digit = text.start[at]
        value = derive(value, digit + 32 if c"A" <= digit <= c"Z" else digit)
    return value


cdef uint64_t low_half(Text trace_id) noexcept:
    """What is left of a trace id that has passed through a 64-bit tracer."""
    cdef Py_ssize_t cut = max(0, trace_id.size - HEX_DIGITS)
    return id_of(text_at(trace_id.start + cut, trace_id.size - cut))


cdef inline uint32_t _hash(Text text) noexcept:
    cdef uint64_t state = text.size, word = 0
    cdef Py_ssize_t at = 0
    while at + 8 <= text.size:
        memcpy(&word, text.start + at, 8)
        state = (state ^ state >> 29 ^ word) * 0x9E3779B97F4A7C15ULL
        at += 8
    while at < text.size:
        word = word << 8 | <unsigned char>text.start[at]
        at += 1
    return derive(state, word)


cdef inline bint _same(Text one, Text other) noexcept:
    return one.size == other.size and memcmp(one.start, other.start, one.size) == 0


@cython.final
cdef class Texts:
    """Numbers texts in the order in which they are first seen. The empty text is 0."""

    def __cinit__(self, bint is_binary=False):
        self.is_binary = is_binary
        self.content = bytearray()
        self._grow()
        self.ends[0] = self.ends[1] = 0
        self.count = 1

    def __dealloc__(self):
        free(self.ends)
        free(self.slots)

    def __len__(self):
        return self.count

    def __getitem__(self, int code):
        if not 0 <= code < self.count:
            raise IndexError(code)
        cdef Text text = self.at(code)
        return text.start[:text.size].decode()

    def code_of(self, str text):
        cdef bytes encoded = text.encode()
        return self.code(text_at(<const char*>encoded, len(encoded)))

    def halves(self):
        """Each text as a trace id: its high and its low 64 bits."""
        both = np.empty((2, self.count), np.uint64)
        cdef uint64_t[:, ::1] out = both
        cdef Text text
        for code in range(self.count):
            text = self.at(code)
            out[0, code] = id_of(text_at(text.start, max(0, text.size - HEX_DIGITS)))
            out[1, code] = low_half(text)
        return both

    cdef Text at(self, int code) noexcept:
        cdef const char* start = PyByteArray_AS_STRING(self.content)
        return text_at(start + self.ends[code], self.ends[code + 1] - self.ends[code])

    cdef int code(self, Text text) except -1:
        if not text.size:
            return 0
        if _same(text, self.at(self.latest)):
            return self.latest
        cdef uint64_t hashed = _hash(text)
        cdef size_t slot = hashed & (self.slot_count - 1)
        while self.slots[slot]:
            self.latest = <uint32_t>self.slots[slot] - 1
            if self.slots[slot] >> 32 == hashed and _same(text, self.at(self.latest)):
                return self.latest
            slot = (slot + 1) & (self.slot_count - 1)
        added = text.start[:text.size]
        if not self.is_binary:
            try:
                added.decode()
            except UnicodeDecodeError:
                raise InputError("is not UTF-8 text; save it as UTF-8") from None
        self.content.extend(added)
        if len(self.content) > MAX_TEXT_BYTES:
            raise InputError(f"its distinct names and ids are over the limit of {MAX_TEXT_BYTES >> 20} MB")
        self.latest = self.count
        self.count += 1
        self.ends[self.count] = len(self.content)
        self.slots[slot] = hashed << 32 | self.count
        if 4 * <size_t>self.count > 3 * self.slot_count:
            self._grow()
        return self.latest

    cdef int _grow(self) except -1:
        cdef size_t count = 2 * self.slot_count or 64, slot, old
        self.ends = <int64_t*>enlarged(self.ends, count * sizeof(int64_t))
        cdef uint64_t* slots = <uint64_t*>calloc(count, sizeof(uint64_t))
        if not slots:
            raise MemoryError()
        for old in range(self.slot_count):
            if self.slots[old]:
                slot = self.slots[old] >> 32 & (count - 1)
                while slots[slot]:
                    slot = (slot + 1) & (count - 1)
                slots[slot] = self.slots[old]
        free(self.slots)
        self.slots, self.slot_count = slots, count
        return 0
