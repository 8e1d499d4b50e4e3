"""A table of call records that grows as it fills."""

cimport cython
from libc.stdlib cimport free

from tailtwin.model.memory cimport enlarged
from tailtwin.policies.records cimport NONE, CallRecord


@cython.final
cdef class CallTable:
    def __cinit__(self):
        self.unused = NONE

    def __dealloc__(self):
        free(self.records)

    cdef int _grow(self) except -1 nogil:
        cdef int index, capacity = max(16, 2 * self.capacity)
        self.records = <CallRecord*>enlarged(self.records, capacity * sizeof(CallRecord))
        for index in reversed(range(self.capacity, capacity)):
            self.give_back(index)
        self.capacity = capacity
        return 0
