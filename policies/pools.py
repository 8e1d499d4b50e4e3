"""A node's worker pools, and the threads that host their workers.

Either each worker is a thread, or the threads are event loops, at most one for each core, which share the
workers. A call goes to the loop that has the fewest.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.bits import Bit, locate_bit, next_bit, put_bit
from cython.cimports.tailtwin.model.memory import Arena, enlarged
from cython.cimports.tailtwin.policies.records import NO_LIMIT, NONE, Pool, WorkerThread

from tailtwin.model.deployment import NodeGroup


class Pools:
    threads: WorkerThread

    def __init__(self, group: NodeGroup) -> None:
        self.arena = Arena()
        self.count = len(group.pools)
        self.records = cython.cast(cython.pointer[Pool], self.arena.take(self.count * cython.sizeof(Pool)))
        self.words = self.count // 64 + 1
        mask = self.arena.take(self.words * cython.sizeof(uint64_t))
        self.backlogged = cython.cast(cython.pointer[uint64_t], mask)
        self.thread_capacity = 0
        self.unused_thread = NONE
        services, all_bounds = list(group.pools), list(group.pools.values())
        for index in range(self.count):
            pool = self.records + index
            pool.min_workers, pool.max_workers = all_bounds[index].min, all_bounds[index].max
            pool.per_thread = all_bounds[index].per_thread
            pool.shares_threads = group.runtime.threads == "event-loop" or pool.per_thread > 1
            pool.max_threads = group.runtime.cores if pool.shares_threads else NO_LIMIT
            if services[index] in group.mid_tier:
                pool.is_mid_tier = pool.shares_threads = True
                pool.most_slots, pool.min_workers, pool.max_threads = pool.max_workers, 1, 1
            pool.limit = NO_LIMIT
            pool.queue.first = pool.queue.newest = pool.first_thread = pool.idle_thread = NONE
            for _ in range(
                min((pool.min_workers + pool.per_thread - 1) // pool.per_thread, pool.max_threads)
            ):
                self.add_thread(self.reserve_thread(index))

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
        self.threads[thread].pool, self.threads[thread].ready = pool, False
        self.threads[thread].completed_ns = -1
        self.records[pool].launching = True
        return thread

    def add_thread(self, thread: int) -> None:
        """A reserved thread is ready."""
        record = self.threads + thread
        pool = self.records + record.pool
        record.calls, record.ready = 0, True
        record.previous, record.next, record.next_idle = NONE, pool.first_thread, pool.idle_thread
        if pool.first_thread != NONE:
            self.threads[pool.first_thread].previous = thread
        pool.first_thread = pool.idle_thread = thread
        pool.threads += 1
        pool.workers = max(pool.workers, pool.threads, pool.min_workers * pool.shares_threads)
        pool.launching = False

    def remove_thread(self, thread: int) -> None:
        """Take out a thread that is idle, or that never became ready. Its number stays reserved."""
        gone = self.threads + thread
        pool = self.records + gone.pool
        if not gone.ready:
            pool.launching = False
            return
        link = cython.address(pool.idle_thread)
        while link[0] != thread:
            link = cython.address(self.threads[link[0]].next_idle)
        link[0] = gone.next_idle
        if gone.previous == NONE:
            pool.first_thread = gone.next
        else:
            self.threads[gone.previous].next = gone.next
        if gone.next != NONE:
            self.threads[gone.next].previous = gone.previous
        pool.threads -= 1
        if not (pool.shares_threads and pool.threads):
            pool.workers = pool.threads

    def release_number(self, thread: int) -> None:
        self.threads[thread].next, self.unused_thread = self.unused_thread, thread

    def remove_worker(self, pool: int) -> int:
        """Drop an idle worker. Returns the thread that is now one too many, or NONE."""
        record = self.records + pool
        record.workers -= 1
        if record.workers >= record.threads:
            return NONE
        thread = record.idle_thread
        self.remove_thread(thread)
        self.release_number(thread)
        return thread

    def least_busy_thread(self, pool: Pool) -> int:
        thread = other = pool.first_thread
        while other != NONE and self.threads[thread].calls > 1:
            if self.threads[other].calls < self.threads[thread].calls:
                thread = other
            other = self.threads[other].next
        return thread

    def next_backlogged(self, pool: int) -> int:
        """The first from `pool` on that has a call queued, or NONE."""
        stale = cython.declare(Bit)
        while (found := next_bit(self.backlogged, self.words, pool)) >= pool:
            if self.records[found].queued:
                return found
            locate_bit(cython.address(stale), self.backlogged, found)
            put_bit(cython.address(stale), False)
        return NONE
