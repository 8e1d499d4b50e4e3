from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.balancer import Balancer
from cython.cimports.tailtwin.policies.records import CallRecord, NodeLoads


@cython.cclass
class TwoChoices(Balancer):
    """Of two different nodes picked at random, the one with fewer calls in flight."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _pick(self, call: cython.pointer[CallRecord], nodes: NodeLoads, count: cython.int) -> cython.int:
        first = self._any_of(count)
        second = (first + 1 + self._any_of(count - 1)) % count
        return second if nodes[second].in_flight < nodes[first].in_flight else first
