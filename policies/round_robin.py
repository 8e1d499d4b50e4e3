from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.balancer import Balancer
from cython.cimports.tailtwin.policies.records import CallRecord, NodeLoads


@cython.cclass
class RoundRobin(Balancer):
    """The nodes take each function's calls in turn."""

    turns: cython.p_int

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _prepare(self) -> cython.int:
        self.turns = cython.cast(
            cython.p_int, self.arena.take(len(self.view.functions) * cython.sizeof(cython.int))
        )
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _pick(self, call: cython.pointer[CallRecord], nodes: NodeLoads, count: cython.int) -> cython.int:
        turn = self.turns[call.origin.function] % count
        self.turns[call.origin.function] = turn + 1
        return turn
