from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.policies.concurrency import Concurrency
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, ON_COMPLETE, ON_START, Hook, bit
from cython.cimports.tailtwin.policies.records import NONE, CallRecord

from tailtwin.policies.parameters import within


@cython.cclass
class NodeWide(Concurrency):
    """One limit for all of a node's services: `per_core` calls for each core, in the ordering's order.

    A call that waits for a callee on this node lends it its place. A service may always run one call,
    so that a callee that came through the gateway is never shut out by its own callers.
    """

    shared = True

    per_core: cython.double
    active: cython.int

    def __init__(self, per_core: float = 4) -> None:
        self.per_core = within("per_core", per_core, 0.001, 100_000)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _prepare(self) -> cython.int:
        self.listening |= bit(ON_ARRIVAL) | bit(ON_START) | bit(ON_COMPLETE)
        self.active = 0
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _hear(self, hook: Hook, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.void:
        lent: cython.int = call.origin.parent != NONE
        if hook == ON_ARRIVAL:
            self.active -= lent
        else:
            self.active += 1 if hook == ON_START else lent - (call.started_ns != NEVER)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _limit(self, pool: cython.int, now_ns: int64_t) -> cython.int:
        room = cython.cast(cython.int, self.per_core * self.view.cores) - self.active
        return max(1, self._pool(pool).running + room)
