from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.placement import Placement
from cython.cimports.tailtwin.policies.records import NONE, CallRecord


@cython.cclass
class WorkStealing(Placement):
    """A call is queued on the core that made it, and a core with nothing to do takes one from another."""

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _prepare(self) -> cython.int:
        self.steals = True
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _place(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.int:
        return self.own

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _steal(self, now_ns: int64_t) -> cython.int:
        count = self.table.core_count
        victim = self._any_of(0, count)
        for _ in range(count):
            if self._can_spare(victim):
                return victim
            victim = victim + 1 if victim + 1 < count else 0
        return NONE
