from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.balancer import Balancer
from cython.cimports.tailtwin.policies.records import CallRecord, NodeLoads


@cython.cclass
class LeastLoaded(Balancer):
    """The node with the fewest calls in flight; of several, the first."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _pick(self, call: cython.pointer[CallRecord], nodes: NodeLoads, count: cython.int) -> cython.int:
        best: cython.int = 0
        for position in range(1, count):
            if nodes[position].in_flight < nodes[best].in_flight:
                best = position
        return best
