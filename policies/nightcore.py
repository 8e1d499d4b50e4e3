from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.concurrency import Concurrency
from cython.cimports.tailtwin.policies.littles_law import LittlesLaw
from cython.cimports.tailtwin.policies.records import NO_LIMIT, NONE


@cython.cclass
class Nightcore(LittlesLaw):
    """Nightcore as it was released, but with a limit that is never 0.

    The limit counts the time that a call's callees were queued, and is checked only when a call arrives.
    The pool grows toward the same product without that time, and never shrinks.
    """

    strict = False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _limit(self, pool: cython.int, now_ns: int64_t) -> cython.int:
        hint = self._hint(pool, True)
        return NO_LIMIT if hint == NONE else hint

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _pool_size(self, pool: cython.int, now_ns: int64_t) -> cython.int:
        hint = self._hint(pool, False)
        return (
            Concurrency._pool_size(self, pool, now_ns)
            if hint == NONE
            else max(hint, self._pool(pool).workers)
        )
