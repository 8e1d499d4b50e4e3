from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.ordering import Ordering
from cython.cimports.tailtwin.policies.records import CallRecord


@cython.cclass
class Lifo(Ordering):
    """The newest call goes first."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rank(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.double:
        return -call.id
