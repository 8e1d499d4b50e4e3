"""The load generator: it sends the simulator's very requests when they are due, and times each from then.

It speaks the engine's own messages over rings, to take as little as it can of the cores that it shares.
"""

from __future__ import annotations

from collections.abc import Sequence

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.arrivals import Arrivals
from cython.cimports.tailtwin.model.draws import (
    FOR_INPUT,
    FOR_REQUESTS,
    FOR_THINKING,
    derive,
    root_key,
)
from cython.cimports.tailtwin.model.memory import Arena, Recycler, acquire, open_recycler, recycle
from cython.cimports.tailtwin.model.plan import Plan, entry_key, kind_of
from cython.cimports.tailtwin.model.sampler import Sampler, draw, fill_sampler
from cython.cimports.tailtwin.model.series import Series
from cython.cimports.tailtwin.policies.records import COMPLETED, FAILED, SHED
from cython.cimports.tailtwin.policies.tally import Tally
from cython.cimports.tailtwin.real.alarms import Alarms, add_alarm, next_due_ns, take_alarm
from cython.cimports.tailtwin.real.connections import Connections, Request
from cython.cimports.tailtwin.real.links import (
    Link,
    close_link,
    next_message,
    open_link,
    put_message,
    receive,
)
from cython.cimports.tailtwin.real.marks import ANSWERED, SENT, SETTLED, Mark, Marker, MarkKind
from cython.cimports.tailtwin.real.messages import (
    CALL_MESSAGE,
    MAX_PAYLOAD_BYTES,
    MEASURED,
    WAS_SHED,
    Header,
    Message,
    make_answer,
)
from cython.cimports.tailtwin.real.poller import Poller

from tailtwin.model.deployment import Deployment
from tailtwin.model.distributions import times
from tailtwin.model.load import rate_changes
from tailtwin.model.saturation import CHECKPOINTS, Sample, backlog_limit
from tailtwin.real.channels import End

LONGEST_SLEEP_NS = cython.declare(cython.longlong, 100_000_000)  # so that it notices being stopped
MOST_SAMPLES = cython.declare(cython.int, CHECKPOINTS)


class Clients:
    think: Sampler
    thinking: Alarms
    requests: Recycler
    tally: Tally
    lateness: Tally
    stopped: bool
    has_sent_all: bool
    marker: Marker | None
    backlog: int
    answers: list[tuple[int, int, int, int]] | None

    def __init__(self, deployment: Deployment, ends: Sequence[End], epoch_ns: int) -> None:
        load, seed = deployment.scenario.load, deployment.scenario.seed
        self.plan, self.arena, self.poller = Plan(deployment), Arena(), Poller("block", "0s", epoch_ns)
        self.key, self.arrivals = root_key(seed, FOR_REQUESTS), Arrivals(load, seed, self.plan.tape)
        self.connections = Connections(load) if load.connections else None
        self.rate_changes = rate_changes(load, deployment.warmup_ns, seed)
        self.closed_loop, self.max_backlog = load.clients or 0, backlog_limit(deployment)
        self.measure_from_ns = deployment.warmup_ns
        self.end_ns = deployment.warmup_ns + deployment.duration_ns
        self.sample_gap_ns = deployment.duration_ns // CHECKPOINTS
        self.next_sample_ns = self.measure_from_ns + self.sample_gap_ns
        self.tally, self.lateness = Tally(self.plan.kind_names), Tally(("",))
        self.series = Series(deployment)
        self.arrived = self.offered = self.refused = self.backlog = self.completed_in_time = 0
        self.sample_count = self.next_link = 0
        block = self.arena.take(2 * MOST_SAMPLES * cython.sizeof(int64_t))
        self.samples = cython.cast(cython.pointer[int64_t], block)
        fill_sampler(self.think, self.arena, times(load.think), 1)
        open_recycler(self.requests, self.arena, cython.sizeof(Request))
        self.links = cython.cast(cython.pointer[Link], self.arena.take(len(ends) * cython.sizeof(Link)))
        self.link_count = len(ends)
        for index in range(self.link_count):
            open_link(self.links + index, ends[index])
            self.links[index].expects = True
            self.poller.add(self.links + index)
        for client in range(self.closed_loop):
            self._think(client, 0)

    def close(self) -> None:
        for index in range(self.link_count):
            close_link(self.links + index)
        free(self.thinking.heap)
        self.thinking.heap, self.thinking.count = cython.NULL, 0

    def run(self, start_ns: int) -> None:
        """Send the load, and then take answers until it is `stopped`."""
        self.start_ns = start_ns
        for change_ns, rate_rps in self.rate_changes:
            if change_ns >= self.end_ns or self.stopped:
                break
            until_ns = cython.cast(cython.longlong, change_ns)
            with cython.nogil:
                self._drive(until_ns)
            self.arrivals.set_rate(change_ns, rate_rps)
        with cython.nogil:
            self._drive(self.end_ns)
            self.has_sent_all = True
            while not self.stopped:
                self._wait(self.poller.now_ns + LONGEST_SLEEP_NS // 10)
                self._take_answers()

    def backlog_samples(self) -> list[Sample]:
        return [Sample(self.samples[2 * at], self.samples[2 * at + 1]) for at in range(self.sample_count)]

    def _drive(self, until_ns: int) -> int:
        while not self.stopped:
            now_ns = self.poller.clock_ns() - self.start_ns
            self._send_due(now_ns, until_ns)
            while self.next_sample_ns <= now_ns and self.sample_count < MOST_SAMPLES:
                self.samples[2 * self.sample_count] = self.arrived
                self.samples[2 * self.sample_count + 1] = self.backlog
                self.sample_count += 1
                self.next_sample_ns += self.sample_gap_ns
            if now_ns >= until_ns and self._next_due_ns() >= until_ns:
                break
            self._wait(self.start_ns + min(self._next_due_ns(), until_ns, now_ns + LONGEST_SLEEP_NS))
            self._take_answers()
        return 0

    def _wait(self, until_ns: int) -> int:
        """A paced load first sends what its connections let through, and wakes for the next of those."""
        if self.connections is not None:
            while request := self.connections.next_to_send(self.poller.clock_ns() - self.start_ns):
                self._submit(request)
            until_ns = self.start_ns + min(until_ns - self.start_ns, next_due_ns(self.connections.alarms))
        return self.poller.wait(until_ns) if self.marker is None else self.marker.wait(self.poller, until_ns)

    def _send_due(self, now_ns: int, until_ns: int) -> int:
        """A batch at most, so that a generator that is behind still takes its answers."""
        for _ in range(256):
            due_ns = self._next_due_ns()
            if due_ns > now_ns or due_ns >= until_ns:
                break
            if self.closed_loop:
                self._send(take_alarm(self.thinking), due_ns, now_ns)
            else:
                self._send(self.arrivals.number, due_ns, now_ns)
                self.arrivals.advance()
        return 0

    def _send(self, number: int, due_ns: int, now_ns: int) -> int:
        key, measured = derive(self.key, number), bool(due_ns >= self.measure_from_ns)
        request = cython.cast(cython.pointer[Request], acquire(self.requests))
        request.number, request.due_ns, request.key, request.measured = number, due_ns, key, measured
        request.kind = kind_of(self.plan, number, key)
        self.arrived += 1
        self.series.note_due(due_ns)
        self.backlog += 1
        self.offered += measured
        if measured:
            self.lateness.count(0, COMPLETED, now_ns - due_ns)
        request.failed = request.was_shed = self.backlog > self.max_backlog
        if request.was_shed:
            self.refused += 1
            return self._end(request, now_ns)
        return self._submit(request) if self.connections is None else self.connections.offer(request)

    def _submit(self, request: Request) -> int:
        number, key, kind = request.number, request.key, self.plan.kinds + request.kind
        request.unanswered = kind.count
        call = cython.declare(Message)
        make_answer(cython.address(call), cython.cast(cython.size_t, request), 0, request.measured * MEASURED)
        header = call.header
        header.kind, header.request = CALL_MESSAGE, number
        header.request_started_ns = self.start_ns + request.due_ns
        for position in range(kind.count):
            header.function = kind.functions[position]
            header.key = entry_key(self.plan, number, key, position, header.function)
            size_bytes = draw(self.plan.functions[header.function].input_bytes, derive(header.key, FOR_INPUT))
            header.size_bytes = min(size_bytes, MAX_PAYLOAD_BYTES)
            if self.marker is not None:
                self.marker.mark(SENT, header).since_ns = header.request_started_ns
            self.next_link = (self.next_link + 1) % self.link_count
            put_message(self.links + self.next_link, self.links[self.next_link].output, cython.address(call))
            self.poller.send(self.links + self.next_link)
        return 0

    def _take_answers(self) -> int:
        answer = cython.declare(Message)
        for index in range(self.poller.ready_count):
            link = self.poller.ready[index]
            link.is_ready = False
            receive(link)
            while next_message(link, cython.address(answer)):
                request = cython.cast(cython.pointer[Request], cython.cast(cython.size_t, answer.header.tag))
                request.failed |= answer.header.outcome != COMPLETED
                request.was_shed |= answer.header.flags & WAS_SHED != 0
                request.unanswered -= 1
                if self.marker is not None:
                    self._mark(ANSWERED, request, answer.header.key, self.poller.now_ns)
                if not request.unanswered:
                    if self.connections is not None:
                        self.connections.release(request, self.poller.now_ns - self.start_ns)
                    self._end(request, self.poller.now_ns - self.start_ns)
            self.poller.send(link)
        return 0

    def _end(self, request: Request, now_ns: int) -> int:
        outcome = COMPLETED if not request.failed else SHED if request.was_shed else FAILED
        latency_ns = max(0, now_ns - request.due_ns)
        if request.measured:
            self.tally.count(request.kind, outcome, latency_ns)
            if self.answers is not None:
                with cython.gil:
                    self.answers.append((request.number, request.due_ns, latency_ns, outcome))
        self.series.note_answer(request.due_ns, now_ns, latency_ns, outcome == COMPLETED)
        self.completed_in_time += outcome == COMPLETED and self.measure_from_ns <= now_ns < self.end_ns
        if self.marker is not None:
            mark = self._mark(SETTLED, request, 0, self.start_ns + now_ns)
            mark.subject, mark.outcome, mark.since_ns = request.kind, outcome, self.start_ns + request.due_ns
        self.backlog -= 1
        if self.closed_loop:
            self._think(request.number + self.closed_loop, now_ns)
        recycle(self.requests, request)
        return 0

    def _mark(self, kind: MarkKind, request: Request, key: int, at_ns: int) -> Mark:
        call = cython.declare(Header)
        call.request, call.key = request.number, key
        call.flags = request.measured * MEASURED
        mark = cython.cast(Marker, self.marker).mark(kind, cython.address(call))
        mark.at_ns = at_ns
        return mark

    def _think(self, number: int, now_ns: int) -> int:
        think_ns = draw(self.think, derive(derive(self.key, number), FOR_THINKING))
        return add_alarm(self.thinking, now_ns + think_ns, number)

    def _next_due_ns(self) -> int:
        return next_due_ns(self.thinking) if self.closed_loop else self.arrivals.next_ns
