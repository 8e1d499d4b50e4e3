from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.concurrency import Concurrency
from cython.cimports.tailtwin.policies.littles_law import LittlesLaw
from cython.cimports.tailtwin.policies.records import NO_LIMIT, NONE


@cython.cclass
class NightcorePaper(LittlesLaw):
    """Nightcore as its paper describes it.

    The hint leaves out the time that a call's callees were queued, and holds at every moment. The pool
    grows to the hint, and is trimmed when it is over twice that.
    """

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _limit(self, pool: cython.int, now_ns: int64_t) -> cython.int:
        hint = self._hint(pool, False)
        return NO_LIMIT if hint == NONE else hint

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _pool_size(self, pool: cython.int, now_ns: int64_t) -> cython.int:
        hint = self._hint(pool, False)
        if hint == NONE:
            return Concurrency._pool_size(self, pool, now_ns)
        return max(hint, min(self._pool(pool).workers, 2 * hint))
