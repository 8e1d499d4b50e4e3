"""A node's worker pools, and the threads that host their workers.

A pool has as many threads as workers, up to `max_threads`. Past that, its threads are event loops that
share the further workers, and a call goes to the loop that has the fewest.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.memory import Arena, enlarged
from cython.cimports.tailtwin.policies.records import NO_LIMIT, NONE, Pool, WorkerThread

from tailtwin.model.deployment import NodeGroup


class Pools:
    threads: WorkerThread

    def __init__(self, group: NodeGroup) -> None:
        self.arena = Arena()
        self.count = len(group.pools)
        self.records = cython.cast(cython.pointer[Pool], self.arena.take(self.count * cython.sizeof(Pool)))
        self.thread_capacity = 0
        self.unused_thread = NONE
        all_bounds = list(group.pools.values())
        for index in range(self.count):
            pool = self.records + index
            pool.min_workers, pool.max_workers = all_bounds[index].min, all_bounds[index].max
            pool.max_threads = group.runtime.cores if group.runtime.threads == "event-loop" else NO_LIMIT
            pool.limit = NO_LIMIT
            pool.queue = pool.first_thread = pool.idle_thread = NONE
            for _ in range(min(pool.min_workers, pool.max_threads)):
                self.add_thread(self.reserve_thread(index))
            pool.workers = pool.min_workers

    def __dealloc__(self) -> None:
        free(self.threads)

    def reserve_thread(self, pool: int) -> int:
        """The number for a thread that is about to be launched."""
        if self.unused_thread == NONE:
            capacity = max(8, 2 * self.thread_capacity)
            block = enlarged(self.threads, capacity * cython.sizeof(WorkerThread))
            self.threads = cython.cast(cython.pointer[WorkerThread], block)
            for index in range(self.thread_capacity, capacity):
                self.threads[index].next = index + 1 if index + 1 < capacity else NONE
            self.unused_thread, self.thread_capacity = self.thread_capacity, capacity
        thread = self.unused_thread
        self.unused_thread = self.threads[thread].next
        self.threads[thread].pool = pool
        self.records[pool].launching = True
        return thread

    def add_thread(self, thread: int) -> None:
        """A reserved thread is ready, and brings one worker."""
        record = self.threads + thread
        pool = self.records + record.pool
        record.calls = 0
        record.previous, record.next, record.next_idle = NONE, pool.first_thread, pool.idle_thread
        if pool.first_thread != NONE:
            self.threads[pool.first_thread].previous = thread
        pool.first_thread = pool.idle_thread = thread
        pool.threads += 1
        pool.workers += 1
        pool.launching = False

    def remove_worker(self, pool: int) -> int:
        """Drop an idle worker. Returns the thread that is now one too many, or NONE."""
        record = self.records + pool
        record.workers -= 1
        if record.workers >= record.threads:
            return NONE
        thread = record.idle_thread
        gone = self.threads + thread
        record.idle_thread = gone.next_idle
        record.threads -= 1
        if gone.previous == NONE:
            record.first_thread = gone.next
        else:
            self.threads[gone.previous].next = gone.next
        if gone.next != NONE:
            self.threads[gone.next].previous = gone.previous
        gone.next, self.unused_thread = self.unused_thread, thread
        return thread

    def occupy(self, pool: int) -> int:
        """Take an idle worker, and return its thread."""
        record = self.records + pool
        thread = record.idle_thread
        if thread != NONE:
            record.idle_thread = self.threads[thread].next_idle
        else:
            thread = other = record.first_thread
            while other != NONE and self.threads[thread].calls > 1:
                if self.threads[other].calls < self.threads[thread].calls:
                    thread = other
                other = self.threads[other].next
        self.threads[thread].calls += 1
        record.running += 1
        return thread

    def vacate(self, thread: int) -> None:
        record = self.threads + thread
        pool = self.records + record.pool
        pool.running -= 1
        record.calls -= 1
        if not record.calls:
            record.next_idle, pool.idle_thread = pool.idle_thread, thread
