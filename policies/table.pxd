cimport cython

from tailtwin.policies.records cimport NONE, UNUSED, CallRecord


@cython.final
cdef class CallTable:
    cdef CallRecord* records  # may move when a record is taken
    cdef int capacity
    cdef int unused  # linked through `sibling`

    cdef int _grow(self) except -1 nogil

    cdef inline int take(self) except -1 nogil:
        if cython.unlikely(self.unused == NONE):
            self._grow()
        cdef int index = self.unused
        self.unused = self.records[index].sibling
        return index

    cdef inline void give_back(self, int index) noexcept nogil:
        self.records[index].state = UNUSED
        self.records[index].sibling = self.unused
        self.unused = index
