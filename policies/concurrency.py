"""How many calls of a service run at once, and how many workers its pool has."""

from __future__ import annotations

from numbers import Real

import cython
from cython.cimports.tailtwin.policies.hooks import LIMIT, POOL_SIZE, Hook, bit
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import NO_LIMIT
from cython.cimports.tailtwin.policies.views import PoolView


class Concurrency(Policy):
    """By default there is no limit, and a pool grows to what the limit lets it use and never shrinks."""

    # If false, a worker that finishes takes the next queued call whatever the limit.
    strict = True
    # If true, one pool's limit may depend on the others: all are asked again whenever a call comes or ends.
    shared = False

    def limit(self, pool: PoolView, now_ns: int) -> float:
        """Asked whenever a queued call might start: how many of the pool's calls may run at once."""
        return self._limit(pool.index, now_ns)

    def pool_size(self, pool: PoolView, now_ns: int) -> float:
        """Asked when a call finds no idle worker, and when a worker finds no call. Held within the bounds."""
        return self._pool_size(pool.index, now_ns)

    def ask_pool_size(self, pool: int, now_ns: int) -> int:
        if self.overridden & bit(POOL_SIZE):
            return self._count_in_python(POOL_SIZE, pool, now_ns)
        return self._pool_size(pool, now_ns)

    def _count_in_python(self, hook: Hook, pool: int, now_ns: int) -> int:
        with cython.gil:
            answer = self.consult(hook, self.view.pool_views()[pool], now_ns)
            if isinstance(answer, (int, float, Real)) and cython.cast(object, answer) >= 0:
                return int(min(cython.cast(object, answer), NO_LIMIT))
            self.refuse(hook, answer, "a number that is 0 or more")
        return self._limit(pool, now_ns) if hook == LIMIT else self._pool_size(pool, now_ns)

    def _limit(self, pool: int, now_ns: int) -> int:
        return NO_LIMIT

    def _pool_size(self, pool: int, now_ns: int) -> int:
        record = self._pool(pool)
        return max(record.workers, min(record.limit, record.running + record.queued))
