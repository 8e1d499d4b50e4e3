from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.hooks import ON_COMPLETE, Hook, bit
from cython.cimports.tailtwin.policies.mean import Mean, add_sample
from cython.cimports.tailtwin.policies.ordering import Ordering
from cython.cimports.tailtwin.policies.records import COMPLETED, CallRecord

from tailtwin.policies.parameters import within

# The functions that share a queue form a ring through `peer`.
Estimate = cython.struct(time_ns=Mean, peer=cython.int)


@cython.cclass
class ShortestFirst(Ordering):
    """Among the functions that share a queue, the one that has run shortest so far goes first.

    The rank is the function's place among them, not its mean: a mean drifts, and would shuffle the calls
    of one function. `alpha` is the weight of each new sample.
    """

    alpha: cython.double
    estimates: cython.pointer[Estimate]

    def __init__(self, alpha: float = 0.01) -> None:
        self.alpha = within("alpha", alpha, 0, 1)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _prepare(self) -> cython.int:
        self.listening |= bit(ON_COMPLETE)
        count = len(self.view.functions)
        self.estimates = cython.cast(
            cython.pointer[Estimate], self.arena.take(count * cython.sizeof(Estimate))
        )
        first_of: dict[str, int] = {}
        for function in range(count):
            first: cython.int = first_of.setdefault(
                "" if self.view.executors else self.view.services[function], function
            )
            self.estimates[function].peer = self.estimates[first].peer
            self.estimates[first].peer = function
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _hear(self, hook: Hook, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.void:
        if hook == ON_COMPLETE and call.outcome == COMPLETED:
            estimate = self.estimates + call.origin.function
            add_sample(cython.address(estimate.time_ns), now_ns - call.started_ns, self.alpha)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rank(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.double:
        own = self.estimates + call.origin.function
        shorter: cython.int = 0
        other = self.estimates + own.peer
        while other != own:
            shorter += other.time_ns.value < own.time_ns.value
            other = self.estimates + other.peer
        return shorter
