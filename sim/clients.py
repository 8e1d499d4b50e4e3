"""The clients: they send each request when it is due, and time it from then."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import cython
from cython.cimports.tailtwin.model.arrivals import Arrivals
from cython.cimports.tailtwin.model.draws import (
    FOR_REQUESTS,
    FOR_THINKING,
    NEVER,
    derive,
    root_key,
)
from cython.cimports.tailtwin.model.memory import Arena, acquire, recycle
from cython.cimports.tailtwin.model.plan import Plan, entry_key, kind_of
from cython.cimports.tailtwin.model.sampler import Sampler, draw, fill_sampler
from cython.cimports.tailtwin.model.series import Series
from cython.cimports.tailtwin.policies.records import COMPLETED, FAILED, SHED, Outcome
from cython.cimports.tailtwin.sim.clock import call_at, set_alarm
from cython.cimports.tailtwin.sim.connections import Connections
from cython.cimports.tailtwin.sim.lifetimes import end_call, new_call, record_latency, release
from cython.cimports.tailtwin.sim.messages import Task, Thread
from cython.cimports.tailtwin.sim.records import (
    Note,
    Request,
    World,
    as_call,
    as_note,
    next_gateway_thread,
    world_of,
)
from cython.cimports.tailtwin.sim.threads import send, spend, transmit
from cython.cimports.tailtwin.sim.timeline import Alarm
from cython.cimports.tailtwin.sim.tracing import is_traced, trace_call, trace_request

from tailtwin.model.distributions import times
from tailtwin.model.errors import InputError
from tailtwin.model.scenario import Scenario
from tailtwin.policies.views import OUTCOMES

MAX_TIMELESS_TURNS = cython.declare(cython.int, 100_000)


class Answer(NamedTuple):
    """How one request ended."""

    request: int
    kind: str
    due_ns: int
    latency_ns: int
    outcome: str
    measured: bool


class Clients:
    alarm: Alarm
    think: Sampler
    on_refusals: Callable[[], None]
    max_backlog: int
    series: Series

    def open(self, world: World, plan: Plan, scenario: Scenario) -> int:
        self.world, self.plan = world, plan
        self.key = root_key(scenario.seed, FOR_REQUESTS)
        self.arrivals = Arrivals(scenario.load, scenario.seed, plan.tape)
        if scenario.load.connections:
            self.connections = Connections()
            self.connections.open(world, scenario.load, _submit)
        self.alarm.callback, self.alarm.target = _on_alarm, self.world
        self.listeners: list[Callable[[Answer], object]] = []
        self.measure_from_ns = self.end_ns = NEVER
        self.arrived = self.completed = self.refused = self.timeless_turns = self.last_due_ns = 0
        self.closed_loop = scenario.load.clients or 0
        fill_sampler(self.think, cython.cast(Arena, world.arena), times(scenario.load.think), 1)
        for client in range(self.closed_loop):
            self._think(client)
        return self._set_alarm()

    def set_rate(self, rate_rps: float) -> None:
        self.arrivals.set_rate(self.world.clock.now_ns, rate_rps)
        self._set_alarm()

    def on_due(self) -> int:
        if self.world.clock.now_ns >= self.end_ns:
            return 0
        number = self.arrivals.number
        self.arrivals.advance()
        self._set_alarm()
        return self.send(number)

    def send(self, number: int) -> int:
        world = self.world
        request = cython.cast(cython.pointer[Request], acquire(world.requests))
        request.number, request.key, request.due_ns = number, derive(self.key, number), world.clock.now_ns
        request.kind = kind_of(self.plan, number, request.key)
        request.measured = request.due_ns >= self.measure_from_ns
        request.failed = request.was_shed = False
        request.joins = cython.NULL
        request.references = 1
        self.arrived += 1
        self.series.note_due(request.due_ns)
        world.backlog += 1
        world.tally.offered += request.measured
        world.tally.open += request.measured
        if cython.unlikely(world.backlog > self.max_backlog):
            self._refuse(request)
            return release(world, request)
        return _submit(world, request) if self.connections is None else self.connections.offer(request)

    def answered(self, request: Request) -> int:
        world = self.world
        latency_ns = world.clock.now_ns - request.due_ns
        outcome = COMPLETED if not request.failed else SHED if request.was_shed else FAILED
        self.completed += outcome == COMPLETED
        self.series.note_answer(request.due_ns, world.clock.now_ns, latency_ns, outcome == COMPLETED)
        if request.measured:
            world.tally.outcomes[outcome] += 1
            if outcome == COMPLETED:
                record_latency(world, world.tally.kind_latency + request.kind, latency_ns)
        if cython.unlikely(world.tracer != cython.NULL and is_traced(world, request)):
            trace_request(world, request, outcome)
        if cython.unlikely(self.has_listeners):
            self._notify(request, outcome)
        return self._think(request.number + self.closed_loop) if self.closed_loop else 0

    def listen(self, listener: Callable[[Answer], object]) -> None:
        self.listeners.append(listener)
        self.has_listeners = True

    def _refuse(self, request: Request) -> int:
        """The backlog is full, so the request is shed at the door."""
        self.refused += 1
        self.world.tally.refused += request.measured
        if self.refused == 1 or self.world.tally.refused == self.max_backlog:
            with cython.gil:
                self.on_refusals()
        request.failed = request.was_shed = True
        self.is_awake = False
        return self.answered(request)

    def _notify(self, request: Request, outcome: Outcome) -> int:
        with cython.gil:
            kind, latency_ns = self.plan.kind_names[request.kind], self.world.clock.now_ns - request.due_ns
            answer = Answer(
                request.number, kind, request.due_ns, latency_ns, str(OUTCOMES[outcome]), request.measured
            )
            for listener in self.listeners:
                listener(answer)
        return 0

    def _think(self, number: int) -> int:
        """A closed loop's client c sends the requests c, c + clients, and so on, whatever the timing."""
        think_ns = draw(self.think, derive(derive(self.key, number), FOR_THINKING))
        due_ns = self.world.clock.now_ns + think_ns
        self.timeless_turns = self.timeless_turns + 1 if due_ns == self.last_due_ns else 0
        self.last_due_ns = due_ns
        if self.timeless_turns > self.closed_loop + MAX_TIMELESS_TURNS:
            with cython.gil:
                raise InputError("load: the closed loop takes no time at all; give it a think time")
        if self.is_awake and not think_ns:
            return self.send(number) if due_ns < self.end_ns else 0
        note = cython.cast(cython.pointer[Note], acquire(self.world.notes))
        note.number, note.world = number, self.world
        return call_at(self.world.clock, note.task.alarm, due_ns, _on_thought, note)

    def _set_alarm(self) -> int:
        return set_alarm(self.world.clock, self.alarm, self.arrivals.next_ns)


def _submit(world: World, request: Request) -> int:
    if world.client.outside:
        return _send_calls(world, request)
    if cython.cast(Clients, world.clients).is_awake:  # It needs no timer.
        world.client.runner.debt_ns += world.due.handle_ns
        return _send_calls(world, request)
    note = cython.cast(cython.pointer[Note], acquire(world.notes))
    note.waiter, task = request, note.task
    task.route, task.to, task.key = world.due, world.client, request.key
    task.delay_ns = task.size_bytes = 0
    return transmit(task)


def on_generator_timer(thread: Thread, task: Task) -> int:
    """It sends the request and then, unless another is due already, sets its timer again."""
    world, request = world_of(thread), cython.cast(cython.pointer[Request], as_note(task).waiter)
    _send_calls(world, request)
    spend(thread, task, 0 if thread.inbox.first else world.due.send_ns, _on_timer_set)
    return 0


def _on_timer_set(thread: Thread, task: Task) -> int:
    recycle(world_of(thread).notes, task)
    return 0


def _send_calls(world: World, request: Request) -> int:
    kind = cython.cast(Clients, world.clients).plan.kinds + request.kind
    request.unanswered = kind.count
    for position in range(kind.count):
        function = kind.functions[position]
        key = entry_key(
            cython.cast(Clients, world.clients).plan, request.number, request.key, position, function
        )
        call = new_call(world, request, function, key)
        if cython.unlikely(world.tracer != cython.NULL and is_traced(world, request)):
            trace_call(world.client, call, 0)
        send(world.client, call.task, world.submit, next_gateway_thread(world))
    return release(world, request)


def on_response(thread: Thread, task: Task) -> int:
    world, call = world_of(thread), as_call(task)
    call.request.failed |= call.outcome != COMPLETED
    call.request.unanswered -= 1
    if not call.request.unanswered:
        cython.cast(Clients, world.clients).is_awake = not thread.outside
        cython.cast(Clients, world.clients).answered(call.request)
        cython.cast(Clients, world.clients).is_awake = False
        if cython.cast(Clients, world.clients).connections is not None:
            cython.cast(Clients, world.clients).connections.free(call.request)
    return end_call(world, call)


def _on_alarm(target: object) -> int:
    return cython.cast(Clients, cython.cast(cython.pointer[World], target).clients).on_due()


def _on_thought(target: object) -> int:
    note = cython.cast(cython.pointer[Note], target)
    world, number = cython.cast(cython.pointer[World], note.world), note.number
    recycle(world.notes, note)
    if world.clock.now_ns >= cython.cast(Clients, world.clients).end_ns:
        return 0
    return cython.cast(Clients, world.clients).send(number)
