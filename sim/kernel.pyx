"""The compiled half of the event queue: the loop over per-message events."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Arena
from tailtwin.sim.clock cimport Clock, first_span, fit_spans, pop_span, span_of
from tailtwin.sim.timeline cimport IN_CALENDAR, Alarm, first, moment, no_moment, open_timeline, pop

cdef enum:
    SIMPY_NORMAL = 1  # the priority that compiled events have among SimPy's
    EVENTS_BETWEEN_CHECKS = 4096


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
        self.clock.scheduled += 1
        return self.clock.scheduled

    def set_horizon(self, int64_t time_ns, int priority, uint64_t order):
        self.clock.unrivalled_until_ns = min(self.clock.unrivalled_until_ns, time_ns)
        if priority == SIMPY_NORMAL:
            self.horizon = moment(time_ns, order)
        else:
            self.horizon = moment(time_ns + (priority > SIMPY_NORMAL), 0)

    def clear_horizon(self):
        self.horizon = no_moment()

    def peek(self):
        cdef Alarm* earliest = self._earliest()
        return earliest.time_ns if earliest else None

    def run(self, bint just_one):
        """Run the events before the horizon, which they may move. Returns whether there were any."""
        cdef Clock* clock = self.clock
        cdef int64_t events_before = self.events
        cdef Alarm* alarm
        cdef int span
        while True:
            span = first_span(clock)
            if cython.likely(span >= 0 and clock.spans[span].time_ns < clock.unrivalled_until_ns):
                alarm = pop_span(clock, span)
            else:
                alarm = self._take_among_rivals()
                if not alarm:
                    return self.events > events_before
            clock.now_ns = alarm.time_ns
            self.events += 1
            alarm.callback(alarm.target)
            if cython.unlikely(not self.events & (EVENTS_BETWEEN_CHECKS - 1)):
                PyErr_CheckSignals()
                fit_spans(clock, (clock.now_ns - self.fitted_ns) // EVENTS_BETWEEN_CHECKS)
                self.fitted_ns = clock.now_ns
            if just_one:
                return True

    cdef Alarm* _earliest(self) noexcept:
        cdef int span = first_span(self.clock)
        cdef Alarm* near = self.clock.spans[span] if span >= 0 else NULL
        cdef Alarm* far = first(self.clock.timeline)
        self.clock.unrivalled_until_ns = <int64_t>(self.horizon >> 64)
        if not far:
            return near
        self.clock.unrivalled_until_ns = min(self.clock.unrivalled_until_ns, far.time_ns)
        return near if near and moment(near.time_ns, near.order) < moment(far.time_ns, far.order) else far

    cdef Alarm* _take_among_rivals(self) noexcept:
        cdef Alarm* alarm = self._earliest()
        if not alarm or moment(alarm.time_ns, alarm.order) >= self.horizon:
            return NULL
        if alarm.place == IN_CALENDAR:
            pop_span(self.clock, span_of(self.clock, alarm.time_ns))
        else:
            pop(self.clock.timeline, alarm)
        return alarm
