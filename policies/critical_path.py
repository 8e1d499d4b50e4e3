from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.hooks import ON_COMPLETE, Hook, bit
from cython.cimports.tailtwin.policies.mean import Mean, add_sample
from cython.cimports.tailtwin.policies.ordering import Ordering
from cython.cimports.tailtwin.policies.records import COMPLETED, CallRecord

from tailtwin.policies.parameters import within


@cython.cclass
class CriticalPath(Ordering):
    """The oldest request goes first, with a head start for the functions that end late in their requests.

    Those are the long branch of a fan-out, and the calls of a slow kind of request. The head start is
    `weight` times the request's mean age as the function ends; `alpha` is the weight of each new sample.
    """

    weight: cython.double
    alpha: cython.double
    ages_ns: cython.pointer[Mean]

    def __init__(self, weight: float = 1, alpha: float = 0.01) -> None:
        self.weight = within("weight", weight, -100, 100)
        self.alpha = within("alpha", alpha, 0, 1)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _prepare(self) -> cython.int:
        self.listening |= bit(ON_COMPLETE)
        block = self.arena.take(len(self.view.functions) * cython.sizeof(Mean))
        self.ages_ns = cython.cast(cython.pointer[Mean], block)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _hear(self, hook: Hook, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.void:
        if hook == ON_COMPLETE and call.outcome == COMPLETED:
            age_ns = now_ns - call.origin.request_started_ns
            add_sample(self.ages_ns + call.origin.function, age_ns, self.alpha)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rank(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.double:
        return call.origin.request_started_ns - self.weight * self.ages_ns[call.origin.function].value
