cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.draws cimport NEVER
from tailtwin.model.memory cimport Arena
from tailtwin.sim.timeline cimport NO_SLOT, Callback, Moment, Timeline, cancel, move, push


cdef struct Clock:
    int64_t now_ns
    Timeline timeline[1]


@cython.final
cdef class Kernel:
    cdef Arena arena
    cdef Clock clock[1]
    cdef Moment horizon  # SimPy's next event
    cdef list owners  # of the records that pending events point to
    cdef readonly int64_t events  # how many have run


cdef inline int call_at(Clock* clock, int64_t time_ns, Callback callback, void* target) except -1 nogil:
    return push(clock.timeline, time_ns, callback, target)


cdef inline int set_alarm(Clock* clock, int slot, int64_t time_ns, Callback callback, void* target) except -2 nogil:
    """Set, move or (with NEVER) clear an event that has at most one time. Returns its new slot.

    The owner's callback must forget the slot.
    """
    if time_ns >= NEVER:
        if slot != NO_SLOT:
            cancel(clock.timeline, slot)
        return NO_SLOT
    if slot == NO_SLOT:
        return push(clock.timeline, time_ns, callback, target)
    move(clock.timeline, slot, time_ns)
    return slot
