from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.concurrency import Concurrency
from cython.cimports.tailtwin.policies.records import NO_LIMIT

from tailtwin.policies.parameters import within


@cython.cclass
class Fixed(Concurrency):
    """At most `limit` calls of each service run at once. By default, as many as the node has cores."""

    calls: cython.int

    def __init__(self, limit: float | None = None) -> None:
        self.calls = 0 if limit is None else int(within("limit", limit, 1, NO_LIMIT))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _limit(self, pool: cython.int, now_ns: int64_t) -> cython.int:
        return self.calls or self.view.cores
