"""The table that a node's executors share: each core's queues and state, and what is known of each function.

A task's `state` and `core` are the truth, and the queues and counts follow from them. So if a process dies
in the middle of a change, `repair` can put the rest right.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memcpy
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.queue import add_call, remove_call
from cython.cimports.tailtwin.policies.records import FAILED, NO_LIMIT, NONE, CallRecord
from cython.cimports.tailtwin.policies.tasks import (
    BEGIN,
    FREE,
    HELD,
    REPLY,
    RESUME,
    WAITING,
    Executor,
    Ledger,
    TaskRecord,
    Timings,
    queue_for,
)

from tailtwin.model.runtime import Runtime


class CoreTable:
    """This one is private to a process, grows as it fills, and needs no lock."""

    tasks: TaskRecord
    calls: CallRecord

    def __init__(self, runtime: Runtime, functions: int, is_new: bool = True) -> None:
        self.arena = Arena()
        self.core_count, self.dispatcher_count = runtime.cores, runtime.dispatchers
        self.ledger = cython.cast(cython.pointer[Ledger], self.reserve(cython.sizeof(Ledger)))
        self.most_calls = NO_LIMIT
        block = self.reserve(functions * cython.sizeof(Timings))
        self.timings = cython.cast(cython.pointer[Timings], block)
        block = self.reserve(self.core_count * cython.sizeof(Executor))
        self.cores = cython.cast(cython.pointer[Executor], block)
        if not is_new:
            return
        self.ledger.unused = NONE
        for index in range(self.core_count):
            core = self.cores + index
            core.index, core.dispatches, core.running = index, index < self.dispatcher_count, NONE
            self._empty(core)

    def reserve(self, size_bytes: int) -> object:
        return self.arena.take(size_bytes)

    def widen(self) -> int:
        """Make room for more tasks, if there can be any."""
        capacity = max(16, 2 * self.ledger.capacity)
        tasks = self.arena.take(capacity * cython.sizeof(TaskRecord))
        calls = self.arena.take(capacity * cython.sizeof(CallRecord))
        if self.ledger.used:
            memcpy(tasks, self.tasks, self.ledger.used * cython.sizeof(TaskRecord))
            memcpy(calls, self.calls, self.ledger.used * cython.sizeof(CallRecord))
        self.tasks = cython.cast(cython.pointer[TaskRecord], tasks)
        self.calls = cython.cast(cython.pointer[CallRecord], calls)
        self.ledger.capacity = capacity
        return 0

    def lock(self) -> None:
        pass

    def unlock(self) -> None:
        pass

    def new_task(self, core: int) -> int:
        """A task that `core` holds, or NONE if the table is full."""
        ledger = self.ledger
        task = ledger.unused
        if task != NONE:
            ledger.unused = self.tasks[task].parent
        else:
            if ledger.used == ledger.capacity:
                self.widen()
            if ledger.used == ledger.capacity:
                return NONE
            task = ledger.used
            ledger.used += 1
        ledger.issued += 1
        ledger.taken += 1
        record = self.tasks + task
        record.number, record.parent = ledger.issued, NONE
        record.core = record.home = core
        record.own_ns = record.callees_ns = record.expected_ns = 0
        record.pinned = record.fused = record.cancelled = record.orphaned = False
        record.state = HELD
        return task

    def free_task(self, task: int) -> None:
        record = self.tasks + task
        record.state, record.number = FREE, 0
        self.ledger.taken -= 1
        record.parent, self.ledger.unused = self.ledger.unused, task

    def enqueue(self, task: int, core: int) -> None:
        self.ledger.issued += 1
        self.calls[task].id = self.ledger.issued
        self.tasks[task].state, self.tasks[task].core = WAITING, core
        self._link(task)

    def dequeue(self, task: int, holder: int) -> None:
        record = self.tasks + task
        core = self.cores + record.core
        record.core = holder
        remove_call(self.calls, queue_for(core, record), task)
        core.queued -= 1
        core.unpinned -= not record.pinned
        core.queued_ns -= record.expected_ns
        record.state = HELD

    def first_of(self, core: int) -> int:
        """The task that is next in a core's two queues, or NONE."""
        call, pinned = self.cores[core].calls.first, self.cores[core].pinned.first
        if call == NONE or pinned == NONE:
            return max(call, pinned)
        one, other = self.calls + call, self.calls + pinned
        return call if one.rank < other.rank or (one.rank == other.rank and one.id < other.id) else pinned

    def parent_of(self, task: int) -> int:
        """NONE if no call waits for it, or if that has ended since."""
        parent = self.tasks[task].parent
        if parent == NONE or self.tasks[parent].number != self.tasks[task].parent_number:
            return NONE
        return parent

    def repair(self) -> None:
        """Whoever held the lock has died."""
        self.ledger.unused, self.ledger.taken = NONE, self.ledger.used
        for index in range(self.core_count):
            self._empty(self.cores + index)
        for task in range(self.ledger.used):
            if self.tasks[task].state == FREE:
                self.free_task(task)
            elif self.tasks[task].state == WAITING:
                self._link(task)

    def lose(self, core: int) -> None:
        """An executor has died. The calls that it had begun fail, and those that it had made are dropped."""
        lost = self.cores + core
        lost.down, lost.busy, lost.running, lost.busy_until_ns = True, False, NONE, 0
        for task in range(self.ledger.used):
            record = self.tasks + task
            if record.state == FREE or (record.home != core and record.core != core):
                continue
            if record.state == HELD and record.core != core:
                record.orphaned = record.cancelled = True
                continue
            had_begun = bool(record.state == HELD or record.kind != BEGIN)
            if record.state == WAITING:
                self.dequeue(task, core)
            if record.home == core or record.orphaned or record.kind == RESUME:
                self.free_task(task)
                continue
            if had_begun:
                record.kind, record.pinned, record.expected_ns = REPLY, True, 0
                self.calls[task].outcome, self.calls[task].rank = FAILED, -INFINITY
            self.enqueue(task, record.home)

    def _link(self, task: int) -> None:
        record = self.tasks + task
        core = self.cores + record.core
        add_call(self.calls, queue_for(core, record), task)
        core.queued += 1
        core.unpinned += not record.pinned
        core.queued_ns += record.expected_ns

    def _empty(self, core: Executor) -> None:
        core.calls.first = core.calls.newest = core.pinned.first = core.pinned.newest = NONE
        core.queued = core.unpinned = core.queued_ns = 0
