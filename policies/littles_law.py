"""The estimates that both of Nightcore's policies rest on: concurrency = arrival rate x time."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import pow
from cython.cimports.tailtwin.policies.averages import Demand
from cython.cimports.tailtwin.policies.concurrency import Concurrency
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, ON_COMPLETE, Hook, bit
from cython.cimports.tailtwin.policies.mean import Mean
from cython.cimports.tailtwin.policies.records import COMPLETED, NO_LIMIT, NONE, CallRecord

from tailtwin.policies.parameters import within

WARM_UP_SAMPLES = cython.declare(cython.int, 128)
MIN_GAP_NS = cython.declare(cython.int, 1000)


class LittlesLaw(Concurrency):
    """The rate is a moving power mean of 1 / gap. It runs high, which is all the headroom that there is."""

    def __init__(self, coefficient: float = 1, exponent: float = 1, alpha: float = 0.001) -> None:
        self.coefficient = within("coefficient", coefficient, 0, 1_000_000)
        self.exponent = within("exponent", exponent, 0.01, 10)
        self.alpha = within("alpha", alpha, 0, 1)

    def _prepare(self) -> int:
        self.listening |= bit(ON_ARRIVAL) | bit(ON_COMPLETE)
        self.demands = cython.cast(cython.pointer[Demand], self._state_per_pool(cython.sizeof(Demand)))
        return 0

    def _hear(self, hook: Hook, call: CallRecord, now_ns: int) -> None:
        demand = self.demands + call.pool
        if hook == ON_ARRIVAL:
            if demand.has_arrivals:
                rate = 1.0 / max(now_ns - demand.last_arrival_ns, MIN_GAP_NS)
                self._add(demand.powered_rate, rate if self.exponent == 1 else pow(rate, self.exponent))
            demand.last_arrival_ns = now_ns
            demand.has_arrivals = True
        elif hook == ON_COMPLETE and call.outcome == COMPLETED:
            self._add(demand.running_ns, now_ns - call.started_ns)
            self._add(demand.unqueued_ns, max(0, now_ns - call.started_ns - call.callees_queued_ns))

    def _hint(self, pool: int, with_queueing: bool) -> int:
        """Rate x time, within the pool's bounds and never 0. NONE until there are enough samples."""
        demand = self.demands + pool
        if min(demand.powered_rate.samples, demand.running_ns.samples) < WARM_UP_SAMPLES:
            return NONE
        rate = (
            demand.powered_rate.value
            if self.exponent == 1
            else pow(demand.powered_rate.value, 1 / self.exponent)
        )
        time_ns = demand.running_ns.value if with_queueing else demand.unqueued_ns.value
        hint = cython.cast(cython.int, min(self.coefficient * rate * time_ns + 0.5, NO_LIMIT))
        return max(1, self._pool(pool).min_workers, min(hint, self._pool(pool).max_workers))

    def _add(self, average: Mean, sample: float) -> None:
        average.samples += 1
        weight = 1.0 / average.samples if average.samples <= WARM_UP_SAMPLES else self.alpha
        average.value += weight * (sample - average.value)
