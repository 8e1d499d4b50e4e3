"""A dispatcher's account of its mid-tier's threading model, and of how many calls that lets run at once."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.pools import Pools
from cython.cimports.tailtwin.policies.records import NO_LIMIT, CallRecord
from cython.cimports.tailtwin.policies.staffing import Staffing, is_same, name_of, runner_duty, runs_alike
from cython.cimports.tailtwin.policies.switching import MOST_TALLIED

from tailtwin.model.result import ThreadingUse


class Switching:
    staffing: Staffing
    used: Staffing
    arrivals: list[int]

    def __init__(self, pools: Pools) -> None:
        self.pools = pools
        self.switches = -1  # The first choice is none.
        self.leftovers = self.leftovers_began_ns = self.used_count = self.in_use = 0

    def use(self) -> ThreadingUse:
        calls = {
            name_of(cython.address(self.used[index])): self.arrivals[index]
            for index in range(self.used_count)
        }
        return ThreadingUse(self.switches, {name: count for name, count in calls.items() if count})

    def change_to(self, staffing: Staffing, now_ns: int) -> bool:
        """Returns whether that is a change."""
        if is_same(staffing, self.staffing):
            return False
        if not runs_alike(staffing, self.staffing):
            self.leftovers, self.leftovers_began_ns = 0, now_ns
            for index in range(self.pools.count):
                self.leftovers += self.pools.records[index].running * self.pools.records[index].is_mid_tier
        self.staffing[0] = staffing[0]
        self.switches += 1
        self.in_use = 0
        while self.in_use < self.used_count and not is_same(cython.address(self.used[self.in_use]), staffing):
            self.in_use += 1
        self.in_use = min(self.in_use, MOST_TALLIED - 1)
        self.used[self.in_use], self.used_count = staffing[0], max(self.used_count, self.in_use + 1)
        self._size_pools()
        return True

    def note_end(self, call: CallRecord) -> None:
        if self.leftovers and call.started_ns <= self.leftovers_began_ns:
            self.leftovers -= 1
            self._size_pools()

    def _size_pools(self) -> None:
        """A synchronous call holds a thread, so the rest wait in the dispatcher's queue, in its order."""
        threads = self.staffing.threads[runner_duty(self.staffing)]
        slots = NO_LIMIT if self.staffing.asynchronous else threads + self.leftovers
        for index in range(self.pools.count):
            pool = self.pools.records + index
            if pool.is_mid_tier:
                pool.workers = pool.min_workers = pool.max_workers = min(slots, pool.most_slots)
