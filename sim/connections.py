"""The connections of a paced load. Each has one request out at most, and the rest wait their turn."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import FOR_NETWORK, FOR_THINKING, derive
from cython.cimports.tailtwin.model.memory import Arena, acquire, recycle
from cython.cimports.tailtwin.model.sampler import Sampler, draw, fill_sampler
from cython.cimports.tailtwin.sim.clock import call_at
from cython.cimports.tailtwin.sim.messages import append, take
from cython.cimports.tailtwin.sim.records import Connection, Note, Request, Submit, World, as_note

from tailtwin.model.distributions import times
from tailtwin.model.load import Load


class Connections:
    lateness: Sampler
    transit: Sampler

    def open(self, world: World, load: Load, submit: Submit) -> int:
        arena = cython.cast(Arena, world.arena)
        self.world, self.submit = world, submit
        self.count = load.connections or 1
        self.records = cython.cast(
            cython.pointer[Connection], arena.take(self.count * cython.sizeof(Connection))
        )
        self.timed_from_send = load.pacing.timed_from == "send"
        fill_sampler(self.lateness, arena, times(load.pacing.lateness), 1)
        return fill_sampler(self.transit, arena, times(load.pacing.transit), 1)

    def offer(self, request: Request) -> int:
        """A request is due."""
        clock = self.world.clock
        note = cython.cast(cython.pointer[Note], acquire(self.world.notes))
        note.waiter, note.world = request, cython.cast(cython.p_void, self)
        late_ns = draw(self.lateness, derive(request.key, FOR_THINKING))
        return call_at(clock, note.task.alarm, clock.now_ns + late_ns, _on_noticed, note)

    def free(self, request: Request) -> int:
        """A request was answered."""
        connection = self.records + request.number % self.count
        connection.busy = False
        return self._send(as_note(take(connection.behind))) if connection.behind.first else 0

    def _send(self, note: Note) -> int:
        clock, request = self.world.clock, cython.cast(cython.pointer[Request], note.waiter)
        connection = self.records + request.number % self.count
        if connection.busy:
            append(connection.behind, note.task)
            return 0
        connection.busy = True
        if self.timed_from_send:
            request.due_ns = clock.now_ns
        transit_ns = draw(self.transit, derive(request.key, FOR_NETWORK))
        return call_at(clock, note.task.alarm, clock.now_ns + transit_ns, _on_arrived, note)


def _on_noticed(target: object) -> int:
    note = cython.cast(cython.pointer[Note], target)
    return cython.cast(Connections, note.world)._send(note)


def _on_arrived(target: object) -> int:
    note = cython.cast(cython.pointer[Note], target)
    world, submit = cython.cast(Connections, note.world).world, cython.cast(Connections, note.world).submit
    request = cython.cast(cython.pointer[Request], note.waiter)
    recycle(world.notes, note)
    return submit(world, request)
