cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.memory cimport Arena
from tailtwin.sim.clock cimport Clock
from tailtwin.sim.timeline cimport Alarm, Moment


@cython.final
cdef class Kernel:
    cdef Arena arena
    cdef Clock clock[1]
    cdef Moment horizon  # SimPy's next event
    cdef list owners  # of the records that hold the alarms
    cdef readonly int64_t events  # how many have run
    cdef int64_t fitted_ns  # when the calendar was last fitted

    cdef Alarm* _earliest(self) noexcept
    cdef Alarm* _take_among_rivals(self) noexcept
