cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, strlen


# Bytes that someone else owns.
cdef struct Text:
    const char* start
    Py_ssize_t size


cdef inline bint says(Text text, const char* word) noexcept:
    return text.size == <Py_ssize_t>strlen(word) and memcmp(text.start, word, strlen(word)) == 0


cdef inline Text text_at(const void* start, Py_ssize_t size) noexcept:
    cdef Text text
    text.start, text.size = <const char*>start, size
    return text


cdef uint64_t id_of(Text text) noexcept
cdef uint64_t low_half(Text trace_id) noexcept


@cython.final
cdef class Texts:
    cdef bytearray content
    cdef int64_t* ends  # of each text in `content`, after a leading 0
    cdef uint64_t* slots  # half a hash, then a code plus 1; or 0
    cdef size_t slot_count
    cdef int count
    cdef bint is_binary  # its texts are keys, which need not be UTF-8
    cdef int latest  # the next text is often the same
    cdef int code(self, Text text) except -1
    cdef Text at(self, int code) noexcept
    cdef int _grow(self) except -1
