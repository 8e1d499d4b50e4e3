from __future__ import annotations

from collections.abc import Sequence

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.placement import Placement
from cython.cimports.tailtwin.policies.records import NONE, CallRecord

from tailtwin.model.runtime import MAX_CORES
from tailtwin.policies.parameters import within

CORES_PER_LISTENER = 16


@cython.cclass
class TailAware(Placement):
    """For execution times that vary widely, where any task may be the one that holds its core for long.

    No call is bound to a core by a forecast: a core that comes free takes the call that has waited longest
    for its size. And no request waits unread behind a task: `network_cores` take all the connections, and run
    no calls, since any might be a long one. By default that is one core in 16, and none on fewer than 8.
    """

    wanted: cython.int
    kept: cython.int  # for the network, counted from the first core

    def __init__(self, network_cores: int | None = None, fuse: str | Sequence[str] = "never") -> None:
        super().__init__(fuse)
        self.wanted = (
            NONE if network_cores is None else int(within("network_cores", network_cores, 0, MAX_CORES))
        )

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _prepare(self) -> cython.int:
        self.steals = True
        cores = self.table.core_count
        share = (cores + CORES_PER_LISTENER // 2) // CORES_PER_LISTENER
        self.kept = min(share if self.wanted == NONE else self.wanted, self.table.dispatcher_count, cores - 1)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _listeners(self) -> cython.int:
        return self.kept or self.table.dispatcher_count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _place(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.int:
        cores, count = self.table.cores, self.table.core_count
        best = self._any_idle(self.kept, count)
        if best != NONE:
            return best
        # A thief sees only the first call of each queue, so the shortest queue hides it least.
        for core in range(self.kept, count):
            if not cores[core].down and (best == NONE or cores[core].queued < cores[best].queued):
                best = core
        return self.own if best == NONE else best

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _steal(self, now_ns: int64_t) -> cython.int:
        victim: cython.int = NONE
        highest: cython.double = -1
        for core in range(self.table.core_count):
            task: cython.int = self.table.cores[core].calls.first
            if task != NONE and self._can_spare(core):
                call = self.table.calls + task
                slowdown = max(0, now_ns - call.received_ns) / (
                    1 + self.table.timings[call.origin.function].own_ns.value
                )
                if slowdown > highest:
                    victim, highest = core, slowdown
        return victim if self.own >= self.kept else NONE
