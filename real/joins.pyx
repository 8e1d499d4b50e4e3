"""Counts each request's arrivals at each join, in memory that all of a host's workers share.

A slot holds a count and the request that it is for. A later request simply takes it over, so nothing has to
be freed: that is four million joins on, which is far more than are ever open.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.real.linux cimport load, replace

import mmap

cdef enum:
    SLOTS = 4194304
    COUNT_BITS = 24

JOINS_BYTES = SLOTS * sizeof(uint64_t)


@cython.final
cdef class Joins:
    def __cinit__(self, int fd, int count):
        """The application has `count` joins."""
        self.count, self.memory = count, mmap.mmap(fd, JOINS_BYTES)
        cdef unsigned char[::1] view = self.memory
        self.slots = <uint64_t*>&view[0]

    cdef int64_t count_arrival(self, int64_t request, int join) noexcept nogil:
        """Returns the arrivals so far, this one included."""
        cdef uint64_t* slot = self.slots + (<uint64_t>request * self.count + join) % SLOTS
        cdef uint64_t seen, counted, owner = <uint64_t>request << COUNT_BITS
        while True:
            seen = load(slot)
            counted = (seen if seen >> COUNT_BITS << COUNT_BITS == owner else owner) + 1
            if replace(slot, seen, counted):
                return counted - owner
