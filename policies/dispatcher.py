"""A node's dispatcher: its queues, tracing log, pools, timeouts and retries, and every policy call.

It has no clock and does no I/O. Its driver, simulated or live, tells it what happened and when, carries out
the `orders` that this leaves, and calls `expire` at `wake_ns`. Each attempt at a call is one record:

    arrive ─▶ QUEUED ─▶ RUNNING ─▶ complete              every arrival gets exactly one ANSWER
      ▲         │          └─▶ ABANDONED ─▶ complete     a timeout answers the caller, and sends CANCEL
      │         │                  └─▶ KILL              if the thread completes nothing within the grace
      │         └─▶ shed, or timed out
    BACKING_OFF ◀─ any ending but success, while retries remain
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.draws import NEVER, derive
from cython.cimports.tailtwin.model.memory import enlarged
from cython.cimports.tailtwin.policies.concurrency import Concurrency
from cython.cimports.tailtwin.policies.handover import catch_up
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, ON_COMPLETE, ON_START, Hook, bit
from cython.cimports.tailtwin.policies.ordering import Ordering
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.pools import Pools
from cython.cimports.tailtwin.policies.queue import add_call, precedes, remove_call
from cython.cimports.tailtwin.policies.records import (
    ABANDONED,
    ANSWER,
    BACKING_OFF,
    CANCEL,
    COMPLETED,
    FAILED,
    KILL,
    LAUNCH,
    NONE,
    PENDING,
    QUEUED,
    RETIRE,
    RETRY,
    RUNNING,
    SHED,
    START,
    SWITCH,
    TIMED_OUT,
    CallRecord,
    Order,
    OrderKind,
    Orders,
    Origin,
    Outcome,
    Pool,
    copy_origin,
)
from cython.cimports.tailtwin.policies.rules import Rules
from cython.cimports.tailtwin.policies.switching import Switching
from cython.cimports.tailtwin.policies.table import CallTable
from cython.cimports.tailtwin.policies.threading import Threading
from cython.cimports.tailtwin.policies.timers import Timers
from cython.cimports.tailtwin.policies.views import View

from tailtwin.policies.choosing import new_policy

FIRST_BACKOFF_NS = cython.declare(cython.longlong, 10_000_000)
MOST_BACKOFF_DOUBLINGS = cython.declare(cython.int, 8)


class Dispatcher:
    orders: Orders
    threading: Threading

    def __init__(self, rules: Rules, concurrency: Concurrency, ordering: Ordering, key: int) -> None:
        self.rules = rules
        self.key, self.sheds = key, not self.rules.group.runtime.has_executors
        self.calls = CallTable()
        self.pools = Pools(self.rules.group)
        self.timers = Timers(self.rules.lane_lengths_ns)
        self.view = View(self.rules.function_names, self.rules.service_names)
        self.view.cores = self.rules.group.runtime.cores
        self.view.pool_names = self.rules.pool_names
        self.view.arena, self.view.pool_records = self.pools.arena, self.pools.records
        self.wake_ns = self.relaunch_ns = NEVER
        self.inputs = self.received = self.now_ns = 0
        self.concurrency, self.ordering = concurrency, ordering
        self.swap(concurrency, 0)
        self.swap(ordering, 0)
        if self.rules.group.mid_tier:
            self.switching = Switching(self.pools)
            self.swap(new_policy("threading", self.rules.group.policies["threading"]), 0)
            self.orders.count = 0  # Its driver begins with that choice.

    def __dealloc__(self) -> None:
        free(self.orders.items)

    def arrive(self, origin: Origin, now_ns: int) -> int:
        """A call came for a function that this node has."""
        index = self.rules.functions[origin.function].pool
        pool = self.pools.records + index
        self._begin(now_ns)
        call = self.calls.take()
        record = self.calls.records + call
        copy_origin(record.origin, origin)
        record.attempt = 0
        self._receive(call)
        if cython.unlikely(pool.is_mid_tier):
            self._rethread()
            self.switching.note_arrival()
        alone = bool(not (pool.queued or self.shared))
        pool.queued += 1
        pool.limit = self.concurrency.ask_limit(index, now_ns)
        if alone and pool.running < min(pool.workers, pool.limit):
            pool.queued = 0
            self._start(pool, call)
            if not pool.queued:  # If it was shed, its retry may be.
                return 0
        else:
            add_call(self.calls.records, pool.queue, call)
            self.pools.note_backlog(index)
        return self._serve(index)

    def complete(self, call: int, outcome: Outcome, now_ns: int) -> int:
        """A worker finished the call that it was ordered to start."""
        self._begin(now_ns)
        record = self.calls.records + call
        index = record.pool
        pool = self.pools.records + index
        self.pools.threads[record.host].completed_ns = now_ns
        self.pools.vacate(pool, record.host)
        if cython.unlikely(pool.is_mid_tier):
            self.switching.note_end(record)
        if record.state == RUNNING:
            self._end(call, outcome)
        elif record.lane != NONE:
            self.timers.stop(self.calls.records, call)
        self.calls.give_back(call)
        if cython.unlikely(pool.is_mid_tier):
            self._rethread()
        if not self.strict:
            while pool.queued and not self._start_next(pool):
                pass
        elif pool.queued or self.shared:
            pool.limit = self.concurrency.ask_limit(index, now_ns)
            self._serve(index)
        if pool.workers > pool.min_workers and pool.running < pool.workers:
            self._shrink(index)
        return 0

    def thread_ready(self, thread: int, now_ns: int) -> int:
        """A thread that was ordered to launch can take calls."""
        self._begin(now_ns)
        self.pools.add_thread(thread)
        return self._refill(self.pools.threads[thread].pool)

    def thread_lost(self, thread: int, now_ns: int) -> int:
        """A thread died, or failed to launch, when it had not been ordered to end."""
        self._begin(now_ns)
        return self._lose(thread)

    def expire(self, now_ns: int) -> int:
        """`wake_ns` has come. Being early does no harm."""
        self._begin(now_ns)
        call = self.timers.earliest(self.calls.records)
        while call != NONE and self.calls.records[call].expires_ns <= now_ns:
            self._on_timer(call)
            call = self.timers.earliest(self.calls.records)
        self.wake_ns = NEVER if call == NONE else self.calls.records[call].expires_ns
        self.ordering.tick(now_ns)
        if self.threading is not None:
            if self.threading.tick(now_ns):
                self._rethread()
            self.wake_ns = min(self.wake_ns, self.threading.timer_ns)
        if self.concurrency.tick(now_ns) or self.relaunch_ns <= now_ns:
            self.relaunch_ns = NEVER
            for pool in range(self.pools.count):
                self._refill(pool)
        self.wake_ns = min(self.wake_ns, self.relaunch_ns, self.concurrency.timer_ns, self.ordering.timer_ns)
        return 0

    def swap(self, policy: Concurrency | Ordering | Threading, now_ns: int) -> int:
        """Put a policy in place of the one of its kind. Every queued call stays."""
        self._begin(now_ns)
        cython.cast(Policy, policy).attach(self.view, derive(self.key, self.inputs), now_ns)
        if isinstance(policy, Ordering):
            self.ordering = policy
        elif isinstance(policy, Threading):
            self.threading = policy
            self.threading.pools = self.pools
            self._rethread()
        else:
            self.concurrency, self.strict, self.shared = policy, policy.strict or policy.shared, policy.shared
        self.listening = self.concurrency.listening | self.ordering.listening
        if self.threading is not None:
            self.listening |= self.threading.listening
        self.wake_ns = min(self.wake_ns, cython.cast(Policy, policy).timer_ns)
        catch_up(policy, self.calls, self.pools.records if policy is self.threading else cython.NULL)
        for pool in range(self.pools.count):
            if policy is self.ordering:
                self._rank_again(self.pools.records + pool)
            self._refill(pool)
        return 0

    def _begin(self, now_ns: int) -> None:
        self.inputs += 1
        self.now_ns = now_ns
        if self.orders.next == self.orders.count:
            self.orders.next = self.orders.count = 0

    def _receive(self, call: int) -> int:
        """Open an attempt, and have it ranked."""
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
            self._set_timer(call, rule.timeout_lane)
            if rule.has_deadline:
                record.deadline_ns = min(record.deadline_ns, record.expires_ns)
        self._tell(ON_ARRIVAL, record)
        return self.ordering.ask_rank(record, self.now_ns)

    def _enqueue(self, call: int) -> None:
        pool = self.pools.records + self.calls.records[call].pool
        add_call(self.calls.records, pool.queue, call)
        pool.queued += 1
        self.pools.note_backlog(self.calls.records[call].pool)

    def _dequeue(self, pool: Pool, call: int) -> int:
        record = self.calls.records + call
        remove_call(self.calls.records, pool.queue, call)
        pool.queued -= 1
        if record.origin.parent != NONE:
            parent = self.calls.records + record.origin.parent
            if parent.id == record.origin.parent_id:
                parent.callees_queued_ns += self.now_ns - record.received_ns
        return call

    def _serve(self, pool: int) -> int:
        """Start as many of a pool's queued calls as its limit and its workers allow."""
        if self.shared:
            return self._serve_together()
        record = self.pools.records + pool
        while record.queued:
            if record.running >= record.workers:
                if record.workers >= record.max_workers or not self._grow(pool):
                    break
            elif record.running < record.limit:
                self._start_next(record)
            else:
                break
        return 0

    def _serve_together(self) -> int:
        """Room that one pool makes is any pool's to take, so the lowest rank of them all goes first."""
        while True:
            first = cython.cast(cython.int, NONE)
            pool = self.pools.next_backlogged(0)
            while pool != NONE:
                call = self.pools.records[pool].queue.first
                is_sooner = bool(
                    first == NONE or precedes(self.calls.records + call, self.calls.records + first)
                )
                if is_sooner and self._may_start(pool):
                    first = call
                pool = self.pools.next_backlogged(pool + 1)
            if first == NONE:
                return 0
            self._start_next(self.pools.records + self.calls.records[first].pool)

    def _may_start(self, pool: int) -> bool:
        record = self.pools.records + pool
        record.limit = self.concurrency.ask_limit(pool, self.now_ns)
        if record.running >= record.workers and (
            record.workers >= record.max_workers or not self._grow(pool)
        ):
            return False
        return record.running < record.limit

    def _start_next(self, pool: Pool) -> bool:
        return self._start(pool, self._dequeue(pool, pool.queue.first))

    def _start(self, pool: Pool, call: int) -> bool:
        """Start a call on an idle worker or, and then return false, shed it."""
        record = self.calls.records + call
        if cython.unlikely(self.sheds and self.ordering.ask_shed(record, self.now_ns)):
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

    def _end(self, call: int, outcome: Outcome) -> int:
        """Close an attempt: answer its caller, or try again."""
        record = self.calls.records + call
        record.outcome = outcome
        if record.lane != NONE:
            self.timers.stop(self.calls.records, call)
        self._tell(ON_COMPLETE, record)
        order = self._order(ANSWER)
        order.tag, order.outcome = record.origin.tag, outcome
        order.latency_ns = self.now_ns - record.received_ns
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
        if lane != NONE:
            return self._set_timer(again, lane)
        self._receive(again)
        self._enqueue(again)
        return 0

    def _on_timer(self, call: int) -> int:
        record = self.calls.records + call
        pool, thread = record.pool, record.host
        self.timers.stop(self.calls.records, call)
        if record.state == BACKING_OFF:
            self._receive(call)
            self._enqueue(call)
        elif record.state == QUEUED:
            self._end(self._dequeue(self.pools.records + pool, call), TIMED_OUT)
            self.calls.give_back(call)
        elif record.state == RUNNING:
            record.state = ABANDONED
            order = self._order(CANCEL)
            order.tag, order.call, order.thread = record.origin.tag, call, thread
            self._end(call, TIMED_OUT)
            if not self.pools.records[pool].is_mid_tier:  # Those threads are the engine's own.
                self._set_timer(call, self.rules.grace_lane)
        elif self.now_ns - self.pools.threads[thread].completed_ns < self.rules.grace_ns:
            self._set_timer(call, self.rules.grace_lane)  # The thread is behind, not stuck.
        else:
            self._order(KILL).thread = thread
            self.pools.threads[thread].completed_ns = self.now_ns  # It did not crash.
            return self._lose(thread)
        return self._refill(pool)

    def _set_timer(self, call: int, lane: int) -> int:
        if lane != NONE:
            self.wake_ns = min(self.wake_ns, self.timers.start(self.calls.records, call, lane, self.now_ns))
        return 0

    def _grow(self, pool: int) -> bool:
        """Add workers if the policy wants them, and return whether any can be used at once."""
        record = self.pools.records + pool
        at_once = bool(record.shares_threads and record.threads > 0)
        if record.launching and not at_once:
            return False
        # With no worker at all, a queued call would wait for ever.
        wanted = max(1, min(self.concurrency.ask_pool_size(pool, self.now_ns), record.max_workers))
        if wanted <= record.workers:
            return False
        if record.threads < record.max_threads and record.threads <= (wanted - 1) // record.per_thread:
            self._launch(pool)
        if at_once:
            record.workers = wanted
        return at_once

    def _launch(self, pool: int) -> int:
        """One at a time: the backlog that asked for a thread may be gone by the time that it is ready."""
        record = self.pools.records + pool
        if self.now_ns < record.launch_after_ns:
            self.relaunch_ns = min(self.relaunch_ns, record.launch_after_ns)
            self.wake_ns = min(self.wake_ns, self.relaunch_ns)
        elif not record.launching:
            thread = self.pools.reserve_thread(pool)
            order = self._order(LAUNCH)
            order.pool, order.thread = pool, thread
        return 0

    def _shrink(self, pool: int) -> int:
        record = self.pools.records + pool
        needed = max(record.min_workers, record.running, min(record.queued, 1))
        wanted = max(self.concurrency.ask_pool_size(pool, self.now_ns), needed)
        while record.workers > wanted:
            thread = self.pools.remove_worker(pool)
            if thread != NONE:
                self._order(RETIRE).thread = thread
        return 0

    def _lose(self, thread: int) -> int:
        """Fail a thread's calls, and replace it: at once the first time, and ever later in a crash loop."""
        lost = self.pools.threads[thread]
        pool = self.pools.records + lost.pool
        for call in range(self.calls.capacity if lost.ready and lost.calls else 0):
            record = self.calls.records + call
            if record.state in (RUNNING, ABANDONED) and record.host == thread:
                self.pools.vacate(pool, thread)
                if record.state == RUNNING:
                    self._end(call, FAILED)
                elif record.lane != NONE:
                    self.timers.stop(self.calls.records, call)
                self.calls.give_back(call)
        self.pools.remove_thread(thread)
        self.pools.release_number(thread)
        while pool.queued and not (pool.threads or lost.ready):  # Nothing says that the next will start.
            call = self._dequeue(pool, pool.queue.first)
            self._end(call, FAILED)
            self.calls.give_back(call)
        pool.crashes = pool.crashes + 1 if lost.completed_ns < 0 else 1
        if pool.crashes > 1:
            doublings = min(pool.crashes - 2, MOST_BACKOFF_DOUBLINGS)
            pool.launch_after_ns = self.now_ns + (FIRST_BACKOFF_NS << doublings)
        return self._refill(lost.pool)

    def _refill(self, pool: int) -> int:
        """Bring a pool up to its minimum, and serve it."""
        record = self.pools.records + pool
        workers = max(record.min_workers, record.workers if record.per_thread > 1 else 0)
        if record.threads < min((workers + record.per_thread - 1) // record.per_thread, record.max_threads):
            self._launch(pool)
        if record.queued:
            record.limit = self.concurrency.ask_limit(pool, self.now_ns)
        return self._serve(pool)

    def _rethread(self) -> int:
        if self.switching.change_to(self.threading.ask_threads(self.now_ns), self.now_ns):
            self._order(SWITCH).thread = NONE
            for pool in range(self.pools.count):
                if self.pools.records[pool].is_mid_tier:
                    self._refill(pool)
        return 0

    def _rank_again(self, pool: Pool) -> int:
        calls, old = self.calls.records, pool.queue[0]
        pool.queue.first = pool.queue.newest = NONE
        while old.first != NONE:
            call = old.first
            remove_call(calls, cython.address(old), call)
            self.ordering.ask_rank(calls + call, self.now_ns)
            add_call(calls, pool.queue, call)
        return 0

    def _tell(self, hook: Hook, call: CallRecord) -> int:
        if self.listening & bit(hook):
            if self.concurrency.listening & bit(hook):
                self.concurrency.tell(hook, call, self.now_ns)
            if self.ordering.listening & bit(hook):
                self.ordering.tell(hook, call, self.now_ns)
            if self.pools.records[call.pool].is_mid_tier and self.threading.listening & bit(hook):
                self.threading.tell(hook, call, self.now_ns)
        return 0

    def _order(self, kind: OrderKind) -> Order:
        if cython.unlikely(self.orders.count == self.orders.capacity):
            self._widen_orders()
        order = self.orders.items + self.orders.count
        order.kind = kind
        self.orders.count += 1
        return order

    def _widen_orders(self) -> int:
        capacity = max(8, 2 * self.orders.capacity)
        block = enlarged(self.orders.items, capacity * cython.sizeof(Order))
        self.orders.items = cython.cast(cython.pointer[Order], block)
        self.orders.capacity = capacity
        return 0
