from __future__ import annotations

from collections import Counter
from itertools import accumulate

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memmove
from cython.cimports.tailtwin.policies.hooks import ON_COMPLETE, Hook, bit
from cython.cimports.tailtwin.policies.mean import Mean, add_sample
from cython.cimports.tailtwin.policies.ordering import Ordering
from cython.cimports.tailtwin.policies.records import COMPLETED, CallRecord

from tailtwin.policies.parameters import within

# `peers_ns` has the means of all the functions that share its queue, in order.
Estimate = cython.struct(time_ns=Mean, peers_ns=cython.p_double, peers=cython.int)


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
        queues = [""] * count if self.view.executors else self.view.services
        sizes = Counter(queues)
        firsts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        means_ns = cython.cast(cython.p_double, self.arena.take(count * cython.sizeof(cython.double)))
        for function in range(count):
            first: cython.int = firsts[queues[function]]
            self.estimates[function].peers_ns = means_ns + first
            self.estimates[function].peers = sizes[queues[function]]
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _hear(self, hook: Hook, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.void:
        if hook == ON_COMPLETE and call.outcome == COMPLETED:
            estimate = self.estimates + call.origin.function
            old = estimate.peers_ns + _count_shorter(estimate)
            add_sample(cython.address(estimate.time_ns), now_ns - call.started_ns, self.alpha)
            new = estimate.peers_ns + _count_shorter(estimate)
            if new > old:
                new -= 1  # It counted its own old mean.
                memmove(old, old + 1, (new - old) * cython.sizeof(cython.double))
            else:
                memmove(new + 1, new, (old - new) * cython.sizeof(cython.double))
            new[0] = estimate.time_ns.value

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rank(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.double:
        return _count_shorter(self.estimates + call.origin.function)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _count_shorter(estimate: cython.pointer[Estimate]) -> cython.int:
    low: cython.int = 0
    high: cython.int = estimate.peers
    while low < high:
        middle: cython.int = (low + high) // 2
        if estimate.peers_ns[middle] < estimate.time_ns.value:
            low = middle + 1
        else:
            high = middle
    return low
