"""A node's dispatcher: its queues, tracing log, pools, timeouts and retries, and every policy call.

It has no clock and does no I/O. Its driver, simulated or live, tells it what happened and when, carries out
the `orders` that this leaves, and calls `expire` at `wake_ns`. Each attempt at a call is one record:

    arrive ─▶ QUEUED ─▶ RUNNING ─▶ complete         every arrival gets exactly one ANSWER
      ▲         │          └─▶ ABANDONED ─▶ complete    a timeout answers the caller, but frees no worker
      │         └─▶ shed, or timed out
    BACKING_OFF ◀─ any ending but success, while retries remain
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.draws import NEVER, derive
from cython.cimports.tailtwin.model.memory import enlarged
from cython.cimports.tailtwin.policies.concurrency import Concurrency
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, ON_COMPLETE, ON_START, Hook, bit
from cython.cimports.tailtwin.policies.ordering import Ordering
from cython.cimports.tailtwin.policies.pools import Pools
from cython.cimports.tailtwin.policies.queue import with_call, without_call
from cython.cimports.tailtwin.policies.records import (
    ABANDONED,
    ANSWER,
    BACKING_OFF,
    COMPLETED,
    LAUNCH,
    NONE,
    PENDING,
    QUEUED,
    RETIRE,
    RETRY,
    RUNNING,
    SHED,
    START,
    TIMED_OUT,
    CallRecord,
    Order,
    OrderKind,
    Orders,
    Origin,
    Outcome,
)
from cython.cimports.tailtwin.policies.rules import Rules
from cython.cimports.tailtwin.policies.table import CallTable
from cython.cimports.tailtwin.policies.timers import Timers
from cython.cimports.tailtwin.policies.views import View


class Dispatcher:
    orders: Orders

    def __init__(self, rules: Rules, concurrency: Concurrency, ordering: Ordering, key: int) -> None:
        self.rules = rules
        self.calls = CallTable()
        self.pools = Pools(self.rules.group)
        self.timers = Timers(self.rules.lane_lengths_ns)
        self.view = View(self.rules.function_names, self.rules.service_names)
        self.view.cores = self.rules.group.runtime.cores
        self.view.pool_names = self.rules.pool_names
        self.view.arena, self.view.pool_records = self.pools.arena, self.pools.records
        self.concurrency, self.ordering = concurrency, ordering
        self.concurrency.attach(self.view, derive(key, 0), 0)
        self.ordering.attach(self.view, derive(key, 1), 0)
        self.strict = concurrency.strict
        self.wake_ns = min(self.concurrency.timer_ns, self.ordering.timer_ns)
        self.inputs = self.received = self.now_ns = 0

    def __dealloc__(self) -> None:
        free(self.orders.items)

    def arrive(self, origin: Origin, now_ns: int) -> int:
        """A call came for a function that this node has."""
        self._begin(now_ns)
        call = self.calls.take()
        self.calls.records[call].origin = origin[0]
        self.calls.records[call].attempt = 0
        self._enqueue(call)
        return self._serve(self.calls.records[call].pool)

    def complete(self, call: int, outcome: Outcome, now_ns: int) -> int:
        """A worker finished the call that it was ordered to start."""
        self._begin(now_ns)
        record = self.calls.records + call
        index = record.pool
        self.pools.vacate(record.host)
        if record.state == RUNNING:
            self._end(call, outcome)
        self.calls.give_back(call)
        pool = self.pools.records + index
        if not self.strict:
            while pool.queued and not self._start_first(index):
                pass
        elif pool.queued:
            self._serve(index)
        if pool.workers > pool.min_workers and pool.running < pool.workers:
            self._shrink(index)
        return 0

    def thread_ready(self, thread: int, now_ns: int) -> int:
        """A thread that was ordered to launch can take calls."""
        self._begin(now_ns)
        self.pools.add_thread(thread)
        return self._serve(self.pools.threads[thread].pool)

    def expire(self, now_ns: int) -> int:
        """`wake_ns` has come. Being early does no harm."""
        self._begin(now_ns)
        call = self.timers.earliest(self.calls.records)
        while call != NONE and self.calls.records[call].expires_ns <= now_ns:
            pool = self.calls.records[call].pool
            if self.calls.records[call].state == BACKING_OFF:
                self.timers.stop(self.calls.records, call)
                self._enqueue(call)
            else:
                self._time_out(call)
            self._serve(pool)
            call = self.timers.earliest(self.calls.records)
        self.wake_ns = NEVER if call == NONE else self.calls.records[call].expires_ns
        self.ordering.tick(now_ns)
        if self.concurrency.tick(now_ns):
            for pool in range(self.pools.count):
                self._serve(pool)
        self.wake_ns = min(self.wake_ns, self.concurrency.timer_ns, self.ordering.timer_ns)
        return 0

    def _begin(self, now_ns: int) -> None:
        self.inputs += 1
        self.now_ns = now_ns
        if self.orders.next == self.orders.count:
            self.orders.next = self.orders.count = 0

    def _enqueue(self, call: int) -> int:
        record = self.calls.records + call
        rule = self.rules.functions + record.origin.function
        self.received += 1
        record.id = self.received
        record.pool = rule.pool
        record.state = QUEUED
        record.outcome = PENDING
        record.received_ns = self.now_ns
        record.started_ns = NEVER
        record.callees_queued_ns = 0
        record.deadline_ns = record.origin.deadline_ns
        record.lane = NONE
        if rule.timeout_lane != NONE:
            expires_ns = self.timers.start(self.calls.records, call, rule.timeout_lane, self.now_ns)
            record.deadline_ns = min(record.deadline_ns, expires_ns)
            self.wake_ns = min(self.wake_ns, expires_ns)
        self._tell(ON_ARRIVAL, record)
        self.ordering.ask_rank(record, self.now_ns)
        pool = self.pools.records + rule.pool
        pool.queue = with_call(self.calls.records, pool.queue, call)
        pool.queued += 1
        return 0

    def _dequeue(self, call: int) -> None:
        record = self.calls.records + call
        pool = self.pools.records + record.pool
        pool.queue = without_call(self.calls.records, pool.queue, call)
        pool.queued -= 1
        if record.origin.parent != NONE:
            parent = self.calls.records + record.origin.parent
            if parent.id == record.origin.parent_id:
                parent.callees_queued_ns += self.now_ns - record.received_ns

    def _serve(self, pool: int) -> int:
        """Start as many of a pool's queued calls as its limit and its workers allow."""
        record = self.pools.records + pool
        if record.queued:
            record.limit = self.concurrency.ask_limit(pool, self.now_ns)
        while record.queued:
            if record.running >= record.workers:
                if record.launching or record.workers >= record.max_workers or not self._grow(pool):
                    break
            elif record.running < record.limit:
                self._start_first(pool)
            else:
                break
        return 0

    def _start_first(self, pool: int) -> bool:
        """Start the first queued call on an idle worker or, and then return false, shed it."""
        call = self.pools.records[pool].queue
        record = self.calls.records + call
        shed = self.ordering.ask_shed(record, self.now_ns)
        self._dequeue(call)
        if shed:
            self._end(call, SHED)
            self.calls.give_back(call)
            return False
        record.state = RUNNING
        record.started_ns = self.now_ns
        record.host = self.pools.occupy(pool)
        order = self._order(START)
        order.tag, order.call, order.thread = record.origin.tag, call, record.host
        self._tell(ON_START, record)
        return True

    def _grow(self, pool: int) -> bool:
        """Add workers if the policy wants them, and return whether any can be used at once."""
        record = self.pools.records + pool
        # With no worker at all, a queued call would wait for ever.
        wanted = max(1, min(self.concurrency.ask_pool_size(pool, self.now_ns), record.max_workers))
        if wanted <= record.workers:
            return False
        if record.threads >= record.max_threads:
            record.workers = wanted
            return True
        # One launch at a time: the backlog that asked for it may be gone by the time that it is ready.
        thread = self.pools.reserve_thread(pool)
        order = self._order(LAUNCH)
        order.pool, order.thread = pool, thread
        return False

    def _shrink(self, pool: int) -> int:
        record = self.pools.records + pool
        needed = max(record.min_workers, record.running, min(record.queued, 1))
        wanted = max(self.concurrency.ask_pool_size(pool, self.now_ns), needed)
        while record.workers > wanted:
            thread = self.pools.remove_worker(pool)
            if thread != NONE:
                self._order(RETIRE).thread = thread
        return 0

    def _end(self, call: int, outcome: Outcome) -> int:
        """Close an attempt: answer its caller, or try again."""
        record = self.calls.records + call
        record.outcome = outcome
        if record.lane != NONE:
            self.timers.stop(self.calls.records, call)
        self._tell(ON_COMPLETE, record)
        order = self._order(ANSWER)
        order.tag, order.outcome, order.latency_ns = (
            record.origin.tag,
            outcome,
            self.now_ns - record.received_ns,
        )
        if outcome != COMPLETED and record.attempt < self.rules.functions[record.origin.function].retries:
            order.kind = RETRY
            self._retry(call)
        return 0

    def _retry(self, call: int) -> int:
        again = self.calls.take()
        calls = self.calls.records
        calls[again] = calls[call]
        calls[again].attempt += 1
        calls[again].state = BACKING_OFF
        lane = self.rules.functions[calls[call].origin.function].backoff_lane
        if lane == NONE:
            return self._enqueue(again)
        self.wake_ns = min(self.wake_ns, self.timers.start(calls, again, lane, self.now_ns))
        return 0

    def _time_out(self, call: int) -> int:
        if self.calls.records[call].state == RUNNING:
            self.calls.records[call].state = ABANDONED
            return self._end(call, TIMED_OUT)
        self._dequeue(call)
        self._end(call, TIMED_OUT)
        self.calls.give_back(call)
        return 0

    def _tell(self, hook: Hook, call: CallRecord) -> int:
        if self.concurrency.listening & bit(hook):
            self.concurrency.tell(hook, call, self.now_ns)
        if self.ordering.listening & bit(hook):
            self.ordering.tell(hook, call, self.now_ns)
        return 0

    def _order(self, kind: OrderKind) -> Order:
        if self.orders.count == self.orders.capacity:
            capacity = max(8, 2 * self.orders.capacity)
            block = enlarged(self.orders.items, capacity * cython.sizeof(Order))
            self.orders.items = cython.cast(cython.pointer[Order], block)
            self.orders.capacity = capacity
        order = self.orders.items + self.orders.count
        order.kind = kind
        self.orders.count += 1
        return order
