cimport cython
from libc.stdint cimport int64_t

from tailtwin.traces.texts cimport Text


cdef enum Place:
    AFTER_VALUE
    AFTER_BRACKET
    AFTER_NULL  # which stood for an object or an array


@cython.final
cdef class Scanner:
    cdef object read
    cdef str format_name
    cdef bytes window  # the part of the input at hand, then a few quotes that stop any search
    cdef bytes held  # owns `text` when that is not in the window
    cdef bytes found  # owns what `member` gave
    cdef const char* at
    cdef const char* end
    cdef int64_t passed_bytes  # before the window
    cdef int64_t line
    cdef int depth
    cdef Place place
    cdef Text text  # the latest key or string, until the next call

    cdef int peek(self) except -1
    cdef int enter(self, char bracket) except -1
    cdef bint next_key(self) except -1
    cdef bint next_item(self) except -1
    cdef int string(self) except -1
    cdef Text member(self, const char* key) except *
    cdef int64_t time_ns(self, int64_t unit_ns) except? -1
    cdef int skip(self) except -1
    cdef int refuse(self, str cause) except -1

    cdef inline int _next_byte(self) except -1
    cdef inline bint _next(self, char closing) except -1
    cdef inline bint _quoted(self) except -1
    cdef inline int _colon(self) except -1
    cdef int _bare(self) except -1
    cdef int _unescape(self) except -1
    cdef int _hold(self, bytes content) except -1
    cdef bint _refill(self) except -1
    cdef int _expected(self, str what) except -1
