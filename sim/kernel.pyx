"""The compiled half of the event queue: the clock, and the loop over per-message events."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Arena
from tailtwin.sim.timeline cimport Event, Moment, first, moment, no_moment, open_timeline, pop, time_of

cdef enum:
    SIMPY_NORMAL = 1  # the priority that compiled events have among SimPy's
    EVENTS_BETWEEN_SIGNAL_CHECKS = 4096


@cython.final
cdef class Kernel:
    def __cinit__(self):
        self.arena = Arena()
        self.owners = []
        self.horizon = no_moment()
        open_timeline(self.clock.timeline, <void*>self.arena)

    @property
    def now_ns(self):
        return self.clock.now_ns

    @now_ns.setter
    def now_ns(self, int64_t now_ns):
        self.clock.now_ns = now_ns

    def next_order(self):
        """A place in the order of scheduling, which both queues share."""
        self.clock.timeline.scheduled += 1
        return self.clock.timeline.scheduled

    def set_horizon(self, int64_t time_ns, int priority, uint64_t order):
        if priority == SIMPY_NORMAL:
            self.horizon = moment(time_ns, order)
        else:
            self.horizon = moment(time_ns + (priority > SIMPY_NORMAL), 0)

    def clear_horizon(self):
        self.horizon = no_moment()

    def peek(self):
        cdef Moment earliest = first(self.clock.timeline)
        return None if earliest == no_moment() else time_of(earliest)

    def run(self, bint just_one):
        """Run the events before the horizon, which they may move. Returns whether there were any."""
        cdef int64_t events_before = self.events
        cdef Moment earliest = first(self.clock.timeline)
        cdef Event event
        while earliest < self.horizon:
            event = pop(self.clock.timeline, earliest)
            self.clock.now_ns = time_of(earliest)
            self.events += 1
            event.callback(event.target)
            if just_one:
                break
            if self.events % EVENTS_BETWEEN_SIGNAL_CHECKS == 0:
                PyErr_CheckSignals()
            earliest = first(self.clock.timeline)
        return self.events > events_before
