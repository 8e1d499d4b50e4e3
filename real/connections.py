"""The connections of a paced load. Each has one request out at most, and the rest wait their turn.

A request's first alarm is when the generator notices it, and its second is when its transit ends.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.draws import FOR_NETWORK, FOR_THINKING, derive
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.model.sampler import Sampler, draw, fill_sampler
from cython.cimports.tailtwin.real.alarms import Alarms, add_alarm, next_due_ns, take_alarm
from cython.cimports.tailtwin.real.connections import Connection, Request

from tailtwin.model.distributions import times
from tailtwin.model.load import Load


class Connections:
    lateness: Sampler
    transit: Sampler
    alarms: Alarms

    def __init__(self, load: Load) -> None:
        self.arena, self.count = Arena(), load.connections or 1
        block = self.arena.take(self.count * cython.sizeof(Connection))
        self.records = cython.cast(cython.pointer[Connection], block)
        self.timed_from_send = load.pacing.timed_from == "send"
        fill_sampler(self.lateness, self.arena, times(load.pacing.lateness), 1)
        fill_sampler(self.transit, self.arena, times(load.pacing.transit), 1)

    def __dealloc__(self) -> None:
        free(self.alarms.heap)

    def offer(self, request: Request) -> int:
        """A request is due."""
        request.behind = cython.NULL
        late_ns = draw(self.lateness, derive(request.key, FOR_THINKING))
        return add_alarm(self.alarms, request.due_ns + late_ns, cython.cast(cython.size_t, request))

    def next_to_send(self, now_ns: int) -> Request:
        """Or NULL."""
        while next_due_ns(self.alarms) <= now_ns:
            request = cython.cast(
                cython.pointer[Request], cython.cast(cython.size_t, take_alarm(self.alarms))
            )
            connection = self.records + request.number % self.count
            if connection.holder == request:
                return request
            if connection.holder:
                connection.last.behind = request
            else:
                self._depart(request, now_ns)
            connection.last = request
        return cython.NULL

    def release(self, request: Request, now_ns: int) -> int:
        """A request was answered."""
        self.records[request.number % self.count].holder = cython.NULL
        return self._depart(request.behind, now_ns) if request.behind else 0

    def _depart(self, request: Request, now_ns: int) -> int:
        self.records[request.number % self.count].holder = request
        if self.timed_from_send:
            request.due_ns = now_ns
        transit_ns = draw(self.transit, derive(request.key, FOR_NETWORK))
        return add_alarm(self.alarms, now_ns + transit_ns, cython.cast(cython.size_t, request))
