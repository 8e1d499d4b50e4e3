"""The live engine: it tells the dispatcher what its peers say, and carries out the dispatcher's orders.

All of it runs under the hub's lock. What is slow, such as starting a process, is left to its listener.
"""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.draws import FOR_ATTEMPTS, NEVER, derive
from cython.cimports.tailtwin.model.memory import Arena, enlarged, open_recycler
from cython.cimports.tailtwin.policies.inputs import (
    ARRIVE,
    COMPLETE,
    EXPIRE,
    THREAD_LOST,
    THREAD_READY,
    Input,
    InputKind,
    tell,
)
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import (
    ABANDONED,
    ANSWER,
    CANCEL,
    COMPLETED,
    FAILED,
    LAUNCH,
    NONE,
    RETRY,
    RUNNING,
    SHED,
    START,
    SWITCH,
    CallRecord,
    Order,
)
from cython.cimports.tailtwin.policies.table import CallTable
from cython.cimports.tailtwin.policies.tally import Tally
from cython.cimports.tailtwin.policies.transcript import Transcript, live_dispatcher
from cython.cimports.tailtwin.real.calls import (
    Call,
    end_call,
    fill_origin,
    is_running_on,
    keep_call,
    refuse,
    tagged,
)
from cython.cimports.tailtwin.real.hub import Hub, Peer, Role
from cython.cimports.tailtwin.real.marks import DECIDED, DISPATCHED, FINISHED, RAN, RETRIED, STARTED, Marker
from cython.cimports.tailtwin.real.messages import (
    ANSWER_MESSAGE,
    AT_JOIN,
    AWAITED,
    CALL_MESSAGE,
    CANCEL_MESSAGE,
    DETACHED,
    HAS_TRACEBACK,
    MEASURED,
    READY_MESSAGE,
    VIA_GATEWAY,
    WAS_SHED,
    Message,
    make_answer,
)

from tailtwin.model.deployment import Deployment
from tailtwin.policies.choosing import written

# They stop a runaway recursion short of the machine's memory.
MAX_CALLS = cython.declare(cython.longlong, 2_000_000)
MAX_HELD_BYTES = cython.declare(cython.longlong, 2_000_000_000)


class Engine(Role):
    input: Input
    tally: Tally
    transcript: Transcript | None
    gateway: Peer
    workers: Any

    def __init__(
        self, hub: Hub, deployment: Deployment, node: int, listener: Any, max_queue: int, transcribe: bool
    ) -> None:
        """`listener` has `on_launch`, `on_ready` and `on_traceback`. An I/O thread may call them."""
        self.hub, self.listener, self.max_queue = hub, listener, max_queue
        self.hub.engine, self.node = self, node
        self.dispatcher = live_dispatcher(deployment, node)
        self.dispatcher.concurrency.contained = self.dispatcher.ordering.contained = True
        if self.dispatcher.threading is not None:
            self.dispatcher.threading.contained = True
        self.wake_ns = self.dispatcher.wake_ns
        self.transcript = Transcript(node) if transcribe else None
        self.tally = Tally(self.dispatcher.rules.function_names)
        self.function_count = len(self.tally.names)
        self.local_calls = deployment.group_of(node).runtime.internal_calls == "local"
        self.arena, self.relayed = Arena(), CallTable()
        self.calls_in_flight = self.external_calls = self.internal_calls = self.worker_capacity = 0
        open_recycler(self.calls, self.arena, cython.sizeof(Call))

    def __dealloc__(self) -> None:
        free(self.workers)

    def first_threads(self) -> list[int]:
        """The pool of each thread that the dispatcher counts on from the start."""
        pools = self.dispatcher.pools
        return [pool for pool in range(pools.count) for _ in range(pools.records[pool].threads)]

    def is_idle(self) -> bool:
        return not (self.calls_in_flight or self.dispatcher.view.running)

    def policy_of(self, kind: str) -> Any:
        return getattr(self.dispatcher, kind)

    def swap(self, kind: str, policy: Any) -> None:
        cython.cast(Policy, policy).contained = True
        self.dispatcher.swap(policy, self.hub.now_ns)
        if self.transcript is not None:
            self.transcript.add(self.dispatcher, (self.hub.now_ns, kind, written(policy)))
        self._obey()

    def add_worker(self, thread: int, peer: Peer) -> None:
        if thread >= self.worker_capacity:
            self.worker_capacity = 2 * thread + 8
            block = enlarged(self.workers, self.worker_capacity * cython.sizeof(cython.p_void))
            self.workers = cython.cast(cython.pointer[cython.p_void], block)
        peer.number, self.workers[thread] = thread, cython.cast(cython.p_void, peer)

    def fail_launch(self, thread: int) -> None:
        self._tell(THREAD_LOST, thread)

    def hear(self, peer: Peer, message: Message) -> bool:
        header = message.header
        if header.outcome > SHED or (
            header.kind == CALL_MESSAGE and not 0 <= header.function < self.function_count
        ):
            return False
        if peer.number == NONE:
            return self._hear_gateway(peer, message)
        if header.kind == CALL_MESSAGE:
            return self._on_internal_call(peer, message)
        if header.kind == ANSWER_MESSAGE:
            return self._on_finish(peer, message)
        return header.kind == READY_MESSAGE and self._on_ready(peer)

    def lose(self, peer: Peer) -> int:
        return 0 if peer.number == NONE else self._tell(THREAD_LOST, peer.number)

    def expire(self) -> int:
        return self._tell(EXPIRE, NONE)

    def _hear_gateway(self, gateway: Peer, message: Message) -> bool:
        header = message.header
        if header.kind == ANSWER_MESSAGE and is_running_on(self.relayed, header.tag, NONE):
            self.calls_in_flight -= 1
            end_call(self.calls, tagged(self.relayed.records[header.tag].origin.tag), header.outcome, message)
            self.relayed.give_back(header.tag)
            return True
        if header.kind != CALL_MESSAGE or self.dispatcher.rules.functions[header.function].pool == NONE:
            return False
        self.external_calls += header.flags & MEASURED
        pool = self.dispatcher.pools.records + self.dispatcher.rules.functions[header.function].pool
        if pool.queued >= self.max_queue and header.parent_function == NONE:
            self.tally.count(header.function, SHED, 0)
            refuse(gateway, header, SHED)
        else:
            fill_origin(self.input.origin, self._keep(gateway, message))
            self._tell(ARRIVE, NONE)
        return True

    def _on_internal_call(self, worker: Peer, message: Message) -> bool:
        header = message.header
        parent = self._running_on(worker, header.parent)
        if not parent:
            return False
        if self.calls_in_flight >= MAX_CALLS or self.hub.held_bytes >= MAX_HELD_BYTES:
            refuse(worker, header, SHED)
            return True
        header.request, header.request_started_ns = parent.origin.request, parent.origin.request_started_ns
        header.parent_function = parent.origin.function
        header.deadline_ns = NEVER if header.flags & DETACHED else parent.deadline_ns
        if self.hub.marker and worker.is_unmarked and parent.state == RUNNING:
            job = self._job_of(parent)
            cython.cast(Marker, self.hub.marker).sent(header, job.header)
        call = self._keep(worker, message)
        is_here = bool(self.dispatcher.rules.functions[header.function].pool != NONE)
        if not (is_here and self.local_calls) or header.flags & VIA_GATEWAY:
            self._relay(call)
            return True
        self.internal_calls += header.flags & MEASURED
        fill_origin(self.input.origin, call)
        if not header.flags & DETACHED:
            self.input.origin.parent, self.input.origin.parent_id = header.parent, parent.id
        self._tell(ARRIVE, NONE)
        return True

    def _on_finish(self, worker: Peer, message: Message) -> bool:
        header = message.header
        call = cython.cast(cython.uint, header.tag)
        record = self._running_on(worker, call)
        if not record or header.tag >> 32 != cython.cast(cython.uint, record.id):
            return False
        if header.flags & HAS_TRACEBACK:
            self._report_traceback(record.origin.function, message)
        if record.state == RUNNING:
            tagged(record.origin.tag).message.header.flags |= header.flags & WAS_SHED
            if self.hub.marker and worker.is_unmarked:
                job = self._job_of(record)
                cython.cast(Marker, self.hub.marker).mark(FINISHED, job.header)
        self.result = message
        self.input.outcome = COMPLETED if header.outcome == COMPLETED else FAILED
        worker.expects = self.dispatcher.pools.threads[worker.number].calls > 1
        self._tell(COMPLETE, call)
        return True

    def _report_traceback(self, function: int, answer: Message) -> int:
        with cython.gil:
            traceback = answer.payload[: answer.header.size_bytes].decode(errors="replace")
            self.listener.on_traceback(self.tally.names[function], traceback)
        return 0

    def _on_ready(self, worker: Peer) -> bool:
        if not self.dispatcher.pools.threads[worker.number].ready:
            self._tell(THREAD_READY, worker.number)
        with cython.gil:
            self.listener.on_ready(worker)
        return True

    def _running_on(self, worker: Peer, call: int) -> CallRecord:
        """The record of a call that a worker names, if it does have that call; or else NULL."""
        if call >= cython.cast(cython.uint, self.dispatcher.calls.capacity):
            return cython.NULL
        record = self.dispatcher.calls.records + call
        return (
            record if record.state in (RUNNING, ABANDONED) and record.host == worker.number else cython.NULL
        )

    def _keep(self, caller: Peer, message: Message) -> Call:
        self.calls_in_flight += 1
        return keep_call(self.calls, caller, message)

    def _relay(self, call: Call) -> int:
        index = self.relayed.take()
        record = self.relayed.records + index
        record.origin.tag, record.state, record.host = cython.cast(cython.size_t, call), RUNNING, NONE
        onward = call.message[0]
        onward.header.tag = index
        onward.header.flags = onward.header.flags & (MEASURED | AT_JOIN) | (
            0 if onward.header.flags & DETACHED else AWAITED
        )
        return self.gateway.post(cython.address(onward))

    def _tell(self, kind: InputKind, subject: int) -> int:
        self.input.kind, self.input.subject, self.input.now_ns = kind, subject, self.hub.now_ns
        tell(self.dispatcher, self.input)
        if self.transcript is not None:
            self.transcript.add_input(self.dispatcher, self.input)
        return self._obey()

    def _obey(self) -> int:
        orders = self.dispatcher.orders
        while orders.next < orders.count:
            order = orders.items + orders.next
            orders.next += 1
            if order.kind == START:
                self._start(order)
            elif order.kind in (ANSWER, RETRY):
                self._answer(order)
            else:
                self._manage(order)
        self.wake_ns = self.dispatcher.wake_ns
        return 0

    def _job_of(self, record: CallRecord) -> Message:
        """An attempt as its worker is told of it, but for its tag."""
        job = tagged(record.origin.tag).message[0]
        job.header.flags &= MEASURED
        job.header.deadline_ns = record.deadline_ns
        if record.attempt:
            job.header.key = derive(derive(job.header.key, FOR_ATTEMPTS), record.attempt)
        return job

    def _start(self, order: Order) -> int:
        record = self.dispatcher.calls.records + order.call
        job = self._job_of(record)
        job.header.tag = cython.cast(cython.ulonglong, record.id) << 32 | order.call
        if self.hub.marker:
            mark = cython.cast(Marker, self.hub.marker).mark(DISPATCHED, tagged(order.tag).message.header)
            mark.related, mark.subject = derive(job.header.key, job.header.request), order.thread
            mark.since_ns = record.received_ns
            if cython.cast(Peer, self.workers[order.thread]).is_unmarked:
                cython.cast(Marker, self.hub.marker).mark(STARTED, job.header)
                cython.cast(Marker, self.hub.marker).mark(RAN, job.header)  # for how long is not known
        cython.cast(Peer, self.workers[order.thread]).expects = True
        return cython.cast(Peer, self.workers[order.thread]).post(cython.address(job))

    def _answer(self, order: Order) -> int:
        call = tagged(order.tag)
        if call.message.header.flags & MEASURED:
            self.tally.count(call.message.header.function, order.outcome, order.latency_ns)
        if self.hub.marker:
            verdict = RETRIED if order.kind == RETRY else DECIDED
            mark = cython.cast(Marker, self.hub.marker).mark(verdict, call.message.header)
            mark.subject, mark.place, mark.outcome = call.message.header.function, self.node, order.outcome
            mark.since_ns = self.hub.now_ns - order.latency_ns
        if order.kind == RETRY:
            return 0
        self.calls_in_flight -= 1
        return end_call(
            self.calls, call, order.outcome, self.result if order.outcome == COMPLETED else cython.NULL
        )

    def _manage(self, order: Order) -> int:
        if order.kind == SWITCH:
            return self.mid_tier.post(cython.NULL)
        if order.kind == LAUNCH:
            with cython.gil:
                self.listener.on_launch(order.pool, order.thread)
            return 0
        worker = self.workers[order.thread]
        if order.kind == CANCEL:
            cancel = cython.declare(Message)
            serial = cython.cast(cython.ulonglong, self.dispatcher.calls.records[order.call].id)
            make_answer(cython.address(cancel), serial << 32 | order.call, 0, 0)
            cancel.header.kind = CANCEL_MESSAGE
            return cython.cast(Peer, worker).post(cython.address(cancel))
        cython.cast(Peer, worker).number = NONE  # The dispatcher knows, and must not be told.
        return cython.cast(Peer, worker).shut()
