cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.histogram cimport Histogram, record
from tailtwin.model.memory cimport Arena
from tailtwin.policies.records cimport COMPLETED, Outcome


cdef struct TallyRow:
    int64_t outcomes[4]
    Histogram* latency  # of what completed; made on first use


@cython.final
cdef class Tally:
    cdef Arena arena
    cdef TallyRow* rows
    cdef readonly tuple names

    cdef Histogram* _histogram(self, int row) except NULL nogil

    cdef inline int count(self, int row, Outcome outcome, int64_t latency_ns) except -1 nogil:
        self.rows[row].outcomes[outcome] += 1
        if outcome == COMPLETED:
            record(self.rows[row].latency if self.rows[row].latency else self._histogram(row), latency_ns)
        return 0
