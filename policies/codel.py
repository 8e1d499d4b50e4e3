from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.ordering import Ordering
from cython.cimports.tailtwin.policies.records import CallRecord

from tailtwin.model.units import nanoseconds

Watch = cython.struct(interval_ends_ns=int64_t, least_wait_ns=int64_t, overloaded=cython.bint)


@cython.cclass
class Codel(Ordering):
    """Controlled delay, in the form that suits servers: first in, first out, but no standing queue.

    A queue is overloaded if no call of the last `interval` waited less than `target`. While it is, calls
    that have waited over twice the target are shed. The routers' form ramps its drops up slowly, and relies
    on senders that back off; an open load does not.
    """

    target_ns: int64_t
    length_ns: int64_t
    watches: cython.pointer[Watch]

    def __init__(self, target: str | float = "5ms", interval: str | float = "100ms") -> None:
        self.target_ns = nanoseconds(target)
        self.length_ns = nanoseconds(interval)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _prepare(self) -> cython.int:
        self.watches = cython.cast(cython.pointer[Watch], self._state_per_pool(cython.sizeof(Watch)))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _shed(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.bint:
        watch = self.watches + call.pool
        wait_ns = now_ns - call.received_ns
        if now_ns >= watch.interval_ends_ns:
            watch.overloaded = watch.least_wait_ns > self.target_ns
            watch.interval_ends_ns = now_ns + self.length_ns
            watch.least_wait_ns = wait_ns
        watch.least_wait_ns = min(watch.least_wait_ns, wait_ns)
        return watch.overloaded and wait_ns > 2 * self.target_ns
