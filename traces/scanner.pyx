"""Walks JSON as it streams by, and makes no object of what a reader skips.

Jaeger puts a whole export into one document, most of it tags. The JSON libraries would hold all of it in
memory, which for ten million spans is several gigabytes.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import json
import re
from decimal import Decimal

from tailtwin.traces.collector cimport NO_TIME
from tailtwin.traces.texts cimport says, text_at

from tailtwin.model.errors import InputError

CHUNK_BYTES = 2**17  # stays in the processor's cache
MAX_STRING_BYTES = 2**26
_STOP = b'"' * 16
_NUMBER = re.compile(rb"-?\d{1,40}(\.\d{1,40})?([eE][-+]?\d{1,3})?")

cdef enum:
    MAX_DEPTH = 500
    END = 256  # of the input, in place of a byte


cdef inline uint64_t _has_byte(uint64_t word, unsigned char byte) noexcept:
    """The top bit of the lowest byte of `word` that equals `byte` is set, and no lower bit."""
    word ^= 0x0101010101010101ULL * byte
    return (word - 0x0101010101010101ULL) & ~word & 0x8080808080808080ULL


cdef extern from *:
    """
    #if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    #define tailtwin_little(word) __builtin_bswap64(word)
    #else
    #define tailtwin_little(word) (word)
    #endif
    """
    uint64_t _little_endian "tailtwin_little" (uint64_t)
    int _trailing_zeros "__builtin_ctzll" (uint64_t)


cdef inline const char* _quote_or_backslash(const char* at) noexcept:
    cdef uint64_t word, found
    while True:
        memcpy(&word, at, 8)
        word = _little_endian(word)
        found = _has_byte(word, c'"') | _has_byte(word, c"\\")
        if found:
            return at + (_trailing_zeros(found) >> 3)
        at += 8


cdef inline bint _is_digits(Text text) noexcept:
    cdef bint all_digits = text.size > 0
    for at in range(text.size):
        all_digits &= c"0" <= text.start[at] <= c"9"
    return all_digits


@cython.final
cdef class Scanner:
    """`enter` a bracket, then take a value after each `next_key` or `next_item`. Null is an empty value."""

    def __init__(self, read, str format_name):
        self.read, self.format_name = read, format_name
        self.window = _STOP
        self.at = self.end = self.window
        self.line = 1

    cdef int peek(self) except -1:
        """The first byte of the next value, or 0 after the last document."""
        cdef int byte = self._next_byte()
        if byte == 0 or (byte == END and self.depth):
            self._expected("a value")
        return byte % END

    cdef int enter(self, char bracket) except -1:
        if self._next_byte() == bracket:
            self.at += 1
            self.place = AFTER_BRACKET
        elif self._next_byte() == c"n":
            self._bare()
            self.place = AFTER_NULL
        else:
            self._expected("an object" if bracket == c"{" else "a list")
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError("is nested too deeply")
        return 0

    cdef bint next_key(self) except -1:
        if not self._next(c"}"):
            return False
        if self._next_byte() != c'"':
            self._expected("a key in quotes")
        if self._quoted():
            self._unescape()
        self._colon()
        return True

    cdef bint next_item(self) except -1:
        return self._next(c"]")

    cdef int string(self) except -1:
        """A string, or a number as it is written."""
        if self._next_byte() != c'"':
            return self._bare()
        return self._unescape() if self._quoted() else 0

    cdef Text member(self, const char* key) except *:
        """Take an object, and give the string that it has under `key`."""
        self.found = b""
        self.enter(c"{")
        while self.next_key():
            if says(self.text, key):
                self.string()
                self.found = self.text.start[:self.text.size]
            else:
                self.skip()
        return text_at(<const char*>self.found, len(self.found))

    cdef int64_t time_ns(self, int64_t unit_ns) except? -1:
        """A time too large to hold is no time. Jaeger writes such numbers where a negative one wrapped."""
        cdef uint64_t whole = 0
        self.string()
        if self.text.size < 20 and _is_digits(self.text):
            for at in range(self.text.size):
                whole = 10 * whole + (self.text.start[at] - c"0")
            return <int64_t>whole * unit_ns if whole < <uint64_t>(-NO_TIME // unit_ns) else NO_TIME
        written = self.text.start[:self.text.size]
        if not written:
            return NO_TIME
        if not _NUMBER.fullmatch(written):
            self.refuse(f"the time {written[:40].decode(errors='replace')!r} is not a number")
        exact_ns = round(Decimal(written.decode()) * unit_ns)
        return exact_ns if abs(exact_ns) < -NO_TIME else NO_TIME

    cdef int skip(self) except -1:
        cdef int byte = self._next_byte()
        if byte == c'"':
            self._quoted()
        elif byte == c"{":
            self.enter(c"{")
            while self.next_key():
                self.skip()
        elif byte == c"[":
            self.enter(c"[")
            while self._next(c"]"):
                self.skip()
        else:
            self._bare()
        return 0

    cdef int refuse(self, str cause) except -1:
        offset = self.passed_bytes + (self.at - <const char*>self.window)
        raise InputError(f"line {self.line} (byte {offset:,}): is not valid {self.format_name}: {cause}")

    cdef inline int _next_byte(self) except -1:
        while True:
            while <unsigned char>self.at[0] <= c" ":
                if self.at[0] == c"\n":
                    self.line += 1
                elif self.at[0] != c" " and self.at[0] != c"\t" and self.at[0] != c"\r":
                    return 0
                self.at += 1
            if self.at < self.end:
                return <unsigned char>self.at[0]
            if not self._refill():
                return END

    cdef inline bint _next(self, char closing) except -1:
        cdef Place place = self.place
        cdef int byte
        self.place = AFTER_VALUE
        if place != AFTER_NULL:
            byte = self._next_byte()
            if byte != closing:
                if place == AFTER_VALUE:
                    if byte != c",":
                        self._expected(f"a comma or {chr(closing)}")
                    self.at += 1
                return True
            self.at += 1
        self.depth -= 1
        return False

    cdef inline bint _quoted(self) except -1:
        """Take the string that starts here, as it is written. Says whether it has escapes."""
        cdef bint has_escapes = False
        cdef const char* stop = _quote_or_backslash(self.at + 1)
        while True:
            if stop >= self.end:
                if not self._refill():
                    raise InputError("cannot be read: its JSON is cut short")
                stop = _quote_or_backslash(self.at + 1)
            elif stop[0] == c"\\":
                has_escapes = True
                stop = _quote_or_backslash(stop + 2)
            else:
                self.text = text_at(self.at + 1, stop - self.at - 1)
                self.at = stop + 1
                return has_escapes

    cdef inline int _colon(self) except -1:
        if self.at[0] != c":":
            self._hold(self.text.start[:self.text.size])  # Looking further may move the window.
            if self._next_byte() != c":":
                self._expected("a colon")
        self.at += 1
        return 0

    cdef int _bare(self) except -1:
        """Take a number, true, false or null."""
        cdef Py_ssize_t size = 0
        cdef char byte
        while True:
            byte = self.at[size]
            if c"0" <= byte <= c"9" or c"a" <= byte | 32 <= c"z" or byte in b"+-.":
                size += 1
            elif self.at + size < self.end:
                break
            elif not self._refill():
                raise InputError("cannot be read: its JSON is cut short")
        self.text = text_at(self.at, size)
        if says(self.text, b"null"):
            self.text.size = 0
        elif not (says(self.text, b"true") or says(self.text, b"false") or _is_digits(self.text)):
            if not _NUMBER.fullmatch(self.at[:size]) and self.at[:size] not in (b"NaN", b"Infinity"):
                self._expected("a string or a number")
        self.at += size
        return 0

    cdef int _unescape(self) except -1:
        try:
            written = self.text.start[:self.text.size].decode()
            return self._hold(json.loads(f'"{written}"', strict=False).encode(errors="replace"))
        except ValueError:
            return self.refuse("a string has a bad escape, or is not UTF-8")

    cdef int _hold(self, bytes content) except -1:
        self.held = content
        self.text = text_at(<const char*>content, len(content))
        return 0

    cdef bint _refill(self) except -1:
        """Read on, keeping what lies from `at` onwards. Says whether there was more."""
        cdef Py_ssize_t kept = self.end - self.at
        if kept > MAX_STRING_BYTES:
            self.refuse(f"a string is over the limit of {MAX_STRING_BYTES >> 20} MB")
        more = self.read(max(CHUNK_BYTES, kept))
        if not more:
            return False
        self.passed_bytes += self.at - <const char*>self.window
        self.window = b"".join([self.at[:kept], more, _STOP])
        self.at = self.window
        self.end = self.at + kept + len(more)
        return True

    cdef int _expected(self, str what) except -1:
        if self.at >= self.end:
            raise InputError("cannot be read: its JSON is cut short")
        found = self.at[:min(20, self.end - self.at)].decode(errors="replace")
        return self.refuse(f"expected {what}, but found {found!r}")
