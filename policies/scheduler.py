"""One executor's scheduler: it places the calls that its core makes, and picks the task that it runs next.

Each executor has a dispatcher too, which keeps the timeouts, retries and limits of the calls that the core
makes. Where that orders a call to start, the call becomes a task in the shared table:

    home:  open ─▶ post ─▶ BEGIN                      REPLY ─▶ take ─▶ close, and `complete` to the dispatcher
    host:                    └─▶ take ─▶ ... ─▶ finish ─┘

Like the dispatcher it has no clock and does no I/O; what returns a core leaves it to the driver to wake it.
No policy is asked while the table is locked, so a slow one holds up only its own core.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.math import INFINITY
from cython.cimports.tailtwin.model.draws import FOR_POLICIES, NEVER, derive, root_key
from cython.cimports.tailtwin.policies.core_table import CoreTable
from cython.cimports.tailtwin.policies.core_views import CoreView
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.policies.handover import catch_up
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, ON_COMPLETE, ON_START, Hook, bit
from cython.cimports.tailtwin.policies.placement import Placement
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import COMPLETED, NONE, SHED, TIMED_OUT, CallRecord, Outcome
from cython.cimports.tailtwin.policies.rules import Rules
from cython.cimports.tailtwin.policies.tasks import BEGIN, HELD, REPLY, RESUME, WAITING, is_idle, learn

from tailtwin.model.deployment import Deployment
from tailtwin.policies.choosing import new_policy

# Ranks that come before any that a policy gives: an answer for the network, and then a fused request's tasks.
URGENT = cython.declare(cython.double, -INFINITY)
FUSED = cython.declare(cython.double, -1e308)


class Scheduler:
    listeners: int
    dispatcher: Dispatcher
    placement: Placement

    def __init__(self, table: CoreTable, core: int, dispatcher: Dispatcher, placement: Placement) -> None:
        self.table, self.dispatcher = table, dispatcher
        self.core = self.table.cores + cython.cast(cython.int, core)
        view = self.dispatcher.view
        if self.table.views is None:
            self.table.views = tuple([CoreView(table, index, view) for index in range(self.table.core_count)])
        view.executors = self.table.views
        self.dispatcher.swap(self.dispatcher.ordering, 0)  # It may want to know that it orders a core.
        self.dispatcher.received = cython.cast(cython.longlong, core) << 48  # Ids differ across the node.
        self.swap(placement, 0)

    def open(self, call: int, parent: int, now_ns: int) -> int:
        """Make and place the task of a call that the dispatcher has started. NONE if the table is full.

        `parent` is the task of the call that waits for it, if there is one.
        """
        source = self.dispatcher.calls.records + call
        self._tell(ON_ARRIVAL, source, now_ns)
        follows = bool(parent != NONE and self.table.tasks[parent].fused)
        fused = bool(source.origin.parent_function == NONE and self.placement.ask_fuse(source, now_ns))
        self.placement.fused = fused
        self.target = self.core.index if follows else self.placement.ask_place(source, now_ns)
        self.table.lock()
        task = (
            self.table.new_task(self.core.index) if self.table.ledger.taken < self.table.most_calls else NONE
        )
        self.table.unlock()
        if task == NONE:
            return NONE
        record, timings = self.table.tasks + task, self.table.timings + source.origin.function
        self.table.calls[task] = source[0]
        self.table.calls[task].started_ns = NEVER
        record.kind, record.call, record.parent = BEGIN, call, parent
        record.fused, record.pinned = fused or follows, follows
        if parent != NONE:
            record.parent_number = self.table.tasks[parent].number
        if follows:
            self.table.calls[task].rank = FUSED
        else:
            record.expected_ns = cython.cast(
                cython.longlong, timings.serial_ns.value if fused else timings.first_ns.value
            )
        return task

    def post(self, task: int) -> int:
        """Queue the task that was opened last, and return its core."""
        self.table.lock()
        self.table.enqueue(task, self.target)
        self.table.unlock()
        return self.target

    def summon(self, target: int) -> int:
        """After a `post`: an idle core that might steal what must otherwise wait, or NONE."""
        if not (self.placement.steals and self.placement._can_spare(target)):
            return NONE
        for index in range(self.table.core_count - 1, -1, -1):
            core = self.table.cores + index
            if is_idle(core) and not core.summoned:
                core.summoned = True
                return index
        return NONE

    def take(self, now_ns: int) -> int:
        """The task to run now, or NONE. One that begins with an outcome already is only to be finished."""
        self.core.summoned = False
        task = self._claim(self.core.index, now_ns) if self.core.queued else NONE
        if task == NONE and self.placement.steals:
            victim = self.placement.ask_steal(now_ns)
            task = NONE if victim == NONE else self._claim(victim, now_ns)
        if task == NONE or not self.beginning:
            return task
        call = self.table.calls + task
        if self.table.tasks[task].cancelled:
            call.outcome = TIMED_OUT
        elif self.dispatcher.ordering.ask_shed(call, now_ns):
            call.outcome = SHED
        else:
            call.started_ns = now_ns
            self._tell(ON_START, call, now_ns)
        return task

    def finish(self, task: int, outcome: Outcome, now_ns: int) -> int:
        """A call that this core took has ended. Returns the core that its reply is queued on, or NONE."""
        record, call = self.table.tasks + task, self.table.calls + task
        if self.core.running == task:
            self._charge(now_ns)
        if outcome == COMPLETED:
            timings = self.table.timings + call.origin.function
            learn(timings.own_ns, record.own_ns)
            learn(timings.serial_ns, record.own_ns + record.callees_ns)
            if call.origin.parent_function == NONE and not record.fused:
                learn(timings.latency_ns, now_ns - call.received_ns)
        call.outcome, record.kind = outcome, REPLY
        self._rank_continuation(task, self.table.parent_of(task), now_ns)
        self.table.lock()
        home = NONE if record.orphaned else record.home
        if home == NONE:
            self.table.free_task(task)
        else:
            self.table.enqueue(task, home)
        self.table.unlock()
        return home

    def open_continuation(self, task: int, now_ns: int) -> int:
        """Make a task that goes on with a call, on the core that holds it. NONE if the table is full.

        With no `task`, it is for this core.
        """
        self.table.lock()
        continuation = self.table.new_task(self.core.index)
        self.table.unlock()
        if continuation == NONE:
            return NONE
        record = self.table.tasks + continuation
        record.kind, record.parent, self.target = RESUME, task, self.core.index
        if task != NONE:
            record.parent_number, self.target = self.table.tasks[task].number, self.table.tasks[task].core
        self._rank_continuation(continuation, task, now_ns)
        return continuation

    def close(self, task: int, now_ns: int) -> int:
        """The driver has read a reply or a continuation that it took."""
        if self.table.tasks[task].kind == REPLY:
            self._tell(ON_COMPLETE, self.table.calls + task, now_ns)
        self.table.lock()
        self.table.free_task(task)
        self.table.unlock()
        return 0

    def rest(self, now_ns: int) -> None:
        """The task that was taken has run to its end."""
        if self.core.running != NONE:
            self._charge(now_ns)
        self.core.busy = False
        first = cython.cast(cython.int, self.core.pinned.first)
        if first == NONE or not self.table.tasks[first].fused:
            self.core.busy_until_ns = 0

    def cancel(self, task: int) -> int:
        """A call has timed out, and will not begin if it has not. Returns the core that holds it, or NONE."""
        self.table.lock()
        record = self.table.tasks + task
        record.cancelled = True
        holder = record.core if record.state == HELD else NONE
        self.table.unlock()
        return holder

    def tick(self, now_ns: int) -> int:
        """Follows the dispatcher's `expire`, whose `wake_ns` then covers the placement's timer too."""
        self.placement.tick(now_ns)
        self.dispatcher.wake_ns = min(self.dispatcher.wake_ns, self.placement.timer_ns)
        return 0

    def swap(self, policy: Policy, now_ns: int) -> int:
        """Put a policy in place of the one of its kind. Every queued task stays where it is."""
        if not isinstance(policy, Placement):
            self.dispatcher.swap(policy, now_ns)
            return self._rank_again(now_ns) if policy is self.dispatcher.ordering else 0
        placement = cython.cast(Placement, policy)
        placement.table, placement.own = self.table, self.core.index
        placement.attach(self.dispatcher.view, derive(~self.dispatcher.key, self.dispatcher.inputs), now_ns)
        placement.seat()
        catch_up(placement, self.dispatcher.calls)
        self.listeners, self.placement = placement.ask_listeners(), placement
        return self.tick(now_ns)

    def _claim(self, victim: int, now_ns: int) -> int:
        """Take the next task of a core's queue, and become busy with it."""
        core = self.core
        self.table.lock()
        task = self.table.first_of(victim) if victim == core.index else self.table.cores[victim].calls.first
        if task != NONE:
            core.busy, core.started_ns = True, now_ns
            core.busy_until_ns = max(core.busy_until_ns, now_ns + self.table.tasks[task].expected_ns)
            self.table.dequeue(task, core.index)
        self.table.unlock()
        if task != NONE:
            record = self.table.tasks + task
            self.beginning = record.kind == BEGIN
            core.running = task if self.beginning else self.table.parent_of(task)
            if record.kind == REPLY and self.table.calls[task].started_ns != NEVER:
                self.dispatcher.calls.records[record.call].started_ns = self.table.calls[task].started_ns
            if record.kind == REPLY and core.running != NONE:
                parent = self.table.tasks + core.running
                parent.callees_ns += record.own_ns + record.callees_ns
        return task

    def _charge(self, now_ns: int) -> None:
        task, took_ns = self.core.running, now_ns - self.core.started_ns
        self.core.running = NONE
        record, call = self.table.tasks + task, self.table.calls + task
        record.own_ns += took_ns
        if call.started_ns != NEVER:
            timings = self.table.timings + call.origin.function
            if self.beginning:
                learn(timings.first_ns, took_ns)
            else:
                learn(timings.later_ns, took_ns)

    def _rank_continuation(self, task: int, parent: int, now_ns: int) -> int:
        """It ranks as its call would if that were received now."""
        record = self.table.tasks + task
        record.pinned, record.expected_ns = True, 0
        if parent == NONE:
            self.table.calls[task].rank, record.fused = URGENT, False
        elif self.table.tasks[parent].fused:
            self.table.calls[task].rank, record.fused = FUSED, True
        else:
            waiter = cython.declare(CallRecord, self.table.calls[parent])
            waiter.received_ns = now_ns
            self.dispatcher.ordering.ask_rank(cython.address(waiter), now_ns)
            self.table.calls[task].rank = waiter.rank
            record.expected_ns = cython.cast(
                cython.longlong, self.table.timings[waiter.origin.function].later_ns.value
            )
        return 0

    def _rank_again(self, now_ns: int) -> int:
        table = self.table
        for task in range(table.ledger.used):
            record = table.tasks + task
            if record.state != WAITING or record.core != self.core.index or table.calls[task].rank <= FUSED:
                continue
            table.lock()
            still_here = bool(record.state == WAITING and record.core == self.core.index)
            if still_here:
                table.dequeue(task, self.core.index)
            table.unlock()
            if still_here:
                if record.kind == BEGIN:
                    self.dispatcher.ordering.ask_rank(table.calls + task, now_ns)
                else:
                    self._rank_continuation(task, table.parent_of(task), now_ns)
                self.target = self.core.index
                self.post(task)
        return 0

    def _tell(self, hook: Hook, call: CallRecord, now_ns: int) -> int:
        return self.placement.tell(hook, call, now_ns) if self.placement.listening & bit(hook) else 0


def new_scheduler(
    rules: Rules, table: CoreTable, seed: int, node: int, core: int, contained: bool = False
) -> Scheduler:
    """With its dispatcher, and its own instance of each policy. On the live engine faults are `contained`."""
    chosen = cython.cast(Rules, rules).group.policies
    policies = [new_policy(kind, chosen[kind]) for kind in ("concurrency", "ordering", "placement")]
    for policy in policies:
        cython.cast(Policy, policy).contained = contained
    key = derive(derive(root_key(seed, FOR_POLICIES), NEVER + node), core)
    return Scheduler(table, core, Dispatcher(rules, policies[0], policies[1], key), policies[2])


def count_listeners(deployment: Deployment) -> int:
    """How many executors of the first node take connections, as its placement would have it."""
    group = deployment.groups[0]
    table = CoreTable(group.runtime, len(deployment.service_of))
    return new_scheduler(Rules(deployment, group), table, deployment.scenario.seed, 0, 0).listeners
