from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.placement import Placement
from cython.cimports.tailtwin.policies.records import NONE, CallRecord


@cython.cclass
class RandomCore(Placement):
    """The paper's simple scheduler, which knows no execution times: an idle core, or else any at random."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _place(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.int:
        core = self._any_idle(0, self.table.core_count)
        if core == NONE:
            core = self._any_of(0, self.table.core_count)
        return self.own if self.table.cores[core].down else core
