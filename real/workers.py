"""A live worker thread: it walks its jobs, and does what they need. For steps it needs no GIL."""

from __future__ import annotations

import cython
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tailtwin.model.draws import (
    FOR_ERRORS,
    FOR_INPUT,
    FOR_OUTPUT,
    FOR_REQUESTS,
    NEVER,
    derive,
    fraction,
    root_key,
)
from cython.cimports.tailtwin.model.memory import Arena, Recycler, acquire, enlarged, open_recycler, recycle
from cython.cimports.tailtwin.model.plan import Plan
from cython.cimports.tailtwin.model.program import BLOCKED, CALL, FINISHED, WAIT, WORK, Action, Strand
from cython.cimports.tailtwin.model.sampler import draw
from cython.cimports.tailtwin.model.walker import arrive_at_join, begin_walk, next_need, resume
from cython.cimports.tailtwin.policies.records import COMPLETED, FAILED
from cython.cimports.tailtwin.real.alarms import Alarms, add_alarm, next_due_ns, take_alarm
from cython.cimports.tailtwin.real.joins import Joins
from cython.cimports.tailtwin.real.links import SIGNAL, Link, next_message, open_link, put_message, receive
from cython.cimports.tailtwin.real.marks import ANSWERED, STARTED, WOKEN, Marker
from cython.cimports.tailtwin.real.messages import (
    ANSWER_MESSAGE,
    AT_JOIN,
    CALL_MESSAGE,
    DETACHED,
    HAS_TRACEBACK,
    MAX_PAYLOAD_BYTES,
    MEASURED,
    READY_MESSAGE,
    VIA_GATEWAY,
    WAS_SHED,
    Message,
    make_answer,
)
from cython.cimports.tailtwin.real.poller import Poller
from cython.cimports.tailtwin.real.work import burn
from cython.cimports.tailtwin.real.workers import Job, Jobs, Note

from tailtwin.model.runtime import Runtime
from tailtwin.real.channels import End


class Host:
    """For an executor to override: it shares a worker's thread, and stands in for its channel."""

    def serve(self, until_ns: int) -> int:
        return 0

    def send(self) -> int:
        return 0

    def work(self, amount_ns: int) -> bool:
        """Returns whether it has seen to the work itself."""
        return False


class Worker:
    host: Host | None
    link: Link
    alarms: Alarms
    jobs: Recycler
    notes: Recycler
    strands: Recycler
    unreported: Jobs
    marker: Marker | None

    def __init__(
        self, plan: Plan, joins: Joins | None, runtime: Runtime, seed: int, epoch_ns: int, end: End
    ) -> None:
        self.plan, self.joins, self.arena = plan, joins, Arena()
        self.poller = Poller(runtime.waiting, runtime.spin, epoch_ns)
        self.requests_key = root_key(seed, FOR_REQUESTS)
        self.capacity, self.interrupted = 0, False
        open_recycler(self.jobs, self.arena, cython.sizeof(Job))
        open_recycler(self.notes, self.arena, cython.sizeof(Note))
        open_recycler(self.strands, self.arena, cython.sizeof(Strand))
        open_link(self.link, end)
        self.link.expects = True
        self.poller.add(self.link)
        ready = cython.declare(Message)
        make_answer(cython.address(ready), 0, 0, 0)
        ready.header.kind = READY_MESSAGE
        put_message(self.link, self.link.output, cython.address(ready))

    def record(self, path: str) -> None:
        self.marker = Marker(path, self.poller.epoch_ns)

    def run(self) -> None:
        with cython.nogil:
            self.serve(NEVER)

    def serve(self, until_ns: int) -> int:
        """Until then, or until `interrupted`. It takes at least one turn."""
        if self.host is not None:
            return self.host.serve(until_ns)
        while True:
            self.poller.send(self.link)
            if self.link.broken or self.link.ended:
                with cython.gil:
                    raise SystemExit
            wake_ns = 0 if self.interrupted else min(until_ns, next_due_ns(self.alarms))
            if self.marker is None:
                self.poller.wait(wake_ns)
            else:
                self.marker.wait(self.poller, wake_ns)
            for index in range(self.poller.ready_count):
                self.interrupted |= self.poller.ready[index].medium == SIGNAL
                self.poller.ready[index].is_ready = False
            self.take_turn()
            if self.interrupted or self.poller.now_ns >= until_ns:
                return 0

    def take_turn(self) -> int:
        """What a job sends goes out before the next job runs, which may be a long one."""
        message = cython.declare(Message)
        while next_due_ns(self.alarms) <= self.poller.now_ns:
            self._resume(take_alarm(self.alarms), cython.NULL)
            self._put_down()
        if self.poller.ready_count:
            receive(self.link)
        while next_message(self.link, cython.address(message)):
            self._hear(cython.address(message))
            self._put_down()
        return 0

    def work(self, amount_ns: int) -> int:
        self._send()
        if self.host is not None and self.host.work(amount_ns):
            return 0
        if self.marker is None:
            burn(amount_ns)
        else:
            self.marker.work(amount_ns)
        return 0

    def wait(self, job: Job, waiter: object, amount_ns: int) -> int:
        tag = self._note(job, waiter)
        note = cython.cast(cython.pointer[Note], cython.cast(cython.size_t, tag))
        note.from_ns, note.amount_ns = self.poller.clock_ns(), amount_ns
        return add_alarm(self.alarms, note.from_ns + amount_ns, tag)

    def call(self, job: Job, action: Action, payload: bytes, size_bytes: int) -> int:
        """With no payload, the callee's `input_size` stands."""
        call = cython.declare(Message)
        flags = job.call.flags & MEASURED | action.detach * DETACHED | action.gateway * VIA_GATEWAY
        make_answer(cython.address(call), 0 if action.detach else self._note(job, action.waiter), 0, flags)
        call.header.kind, call.header.function, call.header.key = CALL_MESSAGE, action.subject, action.key
        call.header.parent = cython.cast(cython.uint, job.call.tag)
        if size_bytes:
            call.payload = payload
        else:
            size_bytes = draw(self.plan.functions[action.subject].input_bytes, derive(action.key, FOR_INPUT))
        call.header.size_bytes = min(size_bytes, cython.cast(cython.size_t, MAX_PAYLOAD_BYTES))
        if self.marker is not None:
            self.marker.sent(call.header, job.call)
        return put_message(self.link, self.link.output, cython.address(call))

    def finish(self, job: Job, failed: bool, payload: bytes, size_bytes: int) -> int:
        """The payload of a job that failed is its traceback. With none, the `output_size` stands."""
        function = self.plan.functions + job.call.function
        answer = cython.declare(Message)
        make_answer(
            cython.address(answer), job.call.tag, FAILED if failed else COMPLETED, job.was_shed * WAS_SHED
        )
        if size_bytes:
            answer.payload = payload
            answer.header.flags |= failed * HAS_TRACEBACK
        elif not failed:
            size_bytes = draw(function.output_bytes, derive(job.call.key, FOR_OUTPUT))
        if function.error_rate and fraction(derive(job.call.key, FOR_ERRORS)) < function.error_rate:
            answer.header.outcome = FAILED
        answer.header.size_bytes = min(size_bytes, cython.cast(cython.size_t, MAX_PAYLOAD_BYTES))
        job.reported, self.unreported[cython.cast(cython.uint, job.call.tag)] = True, cython.NULL
        if self.marker is not None:
            self.marker.finish(job.call)
        return put_message(self.link, self.link.output, cython.address(answer))

    def release(self, job: Job) -> None:
        job.references -= 1
        if not job.references:
            recycle(self.jobs, job)

    def begin_script(self, job: Job, message: Message) -> int:
        return self.finish(job, True, cython.NULL, 0)

    def resume_script(self, job: Job, waiter: object, answer: Message) -> int:
        return 0

    def cancel_script(self, job: Job) -> int:
        return 0

    def _put_down(self) -> int:
        if self.marker is not None:
            self.marker.end_run()
        return self._send()

    def _send(self) -> int:
        return self.poller.send(self.link) if self.host is None else self.host.send()

    def _hear(self, message: Message) -> int:
        if message.header.kind == CALL_MESSAGE:
            return self._begin(message)
        if message.header.kind == ANSWER_MESSAGE:
            return self._resume(message.header.tag, message)
        return self._cancel(message.header.tag)

    def _begin(self, message: Message) -> int:
        index = cython.cast(cython.uint, message.header.tag)
        if index >= self.capacity:
            capacity = 2 * cython.cast(cython.size_t, index) + 16
            self.unreported = cython.cast(Jobs, enlarged(self.unreported, capacity * cython.sizeof(Jobs)))
            memset(self.unreported + self.capacity, 0, (capacity - self.capacity) * cython.sizeof(Jobs))
            self.capacity = capacity
        job = cython.cast(cython.pointer[Job], acquire(self.jobs))
        self.unreported[index] = job
        job.call[0], job.references = message.header[0], 1
        job.reported = job.was_shed = job.at_join = False
        if self.marker is not None:
            self.marker.resume(job.call, STARTED, job.call.key)
        ops = self.plan.functions[job.call.function].ops
        if not ops:
            return self.begin_script(job, message)
        begin_walk(job.walk, ops, job.call.key, derive(self.requests_key, job.call.request))
        return self._advance(job)

    def _resume(self, tag: int, answer: Message) -> int:
        """A call has its answer or, with none, a wait is over."""
        note = cython.cast(cython.pointer[Note], cython.cast(cython.size_t, tag))
        job, waiter = note.job, note.waiter
        if self.marker is not None and answer:
            self.marker.resume(job.call, ANSWERED, answer.header.key)
        elif self.marker is not None:
            mark = self.marker.resume(job.call, WOKEN, job.call.key)
            mark.since_ns, mark.subject = note.from_ns, note.amount_ns
        recycle(self.notes, note)
        if answer and answer.header.flags & WAS_SHED:
            job.was_shed = True
        if not waiter:
            self._pass_join(job, answer)
        elif self.plan.functions[job.call.function].ops:
            succeeded = bool(not answer or answer.header.outcome == COMPLETED)
            resume(job.walk, cython.cast(cython.pointer[Strand], waiter), succeeded)
            self._advance(job)
        else:
            self.resume_script(job, waiter, answer)
        self.release(job)
        return 0

    def _cancel(self, tag: int) -> int:
        """A job timed out. Unless it has ended since, it starts nothing more."""
        job = self.unreported[cython.cast(cython.uint, tag)]
        if not job or job.call.tag != tag:
            return 0
        if not self.plan.functions[job.call.function].ops:
            return self.cancel_script(job)
        job.walk.failed = True
        return self.finish(job, True, cython.NULL, 0)

    def _advance(self, job: Job) -> int:
        action = cython.declare(Action)
        while not job.at_join:
            need = next_need(job.walk, cython.address(action), self.strands)
            if need == WORK:
                self.work(action.amount_ns)
            elif need == CALL:
                self.call(job, cython.address(action), cython.NULL, 0)
            elif need == WAIT:
                self.wait(job, action.waiter, action.amount_ns)
            elif need == BLOCKED:
                return 0
            elif need == FINISHED:
                if not job.reported:
                    self.finish(job, job.walk.failed, cython.NULL, 0)
                self.release(job)
                return 0
            elif self.joins is None:
                self._ask_at_join(job, action.subject)
            else:
                arrive_at_join(
                    job.walk, self.joins.count_arrival(job.call.request, action.subject), self.strands
                )
        return 0

    def _ask_at_join(self, job: Job, join: int) -> int:
        """The request's other arrivals may be on other hosts."""
        job.at_join = True
        call = cython.declare(Message)
        make_answer(cython.address(call), self._note(job, cython.NULL), 0, AT_JOIN | VIA_GATEWAY)
        call.header.kind, call.header.function, call.header.key = CALL_MESSAGE, job.call.function, join
        call.header.parent = cython.cast(cython.uint, job.call.tag)
        return put_message(self.link, self.link.output, cython.address(call))

    def _pass_join(self, job: Job, answer: Message) -> int:
        arrivals = cython.declare(cython.longlong, 1)
        if answer.header.size_bytes == cython.sizeof(arrivals):
            memcpy(cython.address(arrivals), answer.payload, cython.sizeof(arrivals))
        else:
            job.walk.failed = True
        job.at_join = False
        arrive_at_join(job.walk, arrivals, self.strands)
        return self._advance(job)

    def _note(self, job: Job, waiter: object) -> int:
        note = cython.cast(cython.pointer[Note], acquire(self.notes))
        note.job, note.waiter = job, waiter
        job.references += 1
        return cython.cast(cython.size_t, note)
