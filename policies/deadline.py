from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.policies.ordering import Ordering
from cython.cimports.tailtwin.policies.records import CallRecord

from tailtwin.model.units import nanoseconds


@cython.cclass
class Deadline(Ordering):
    """The earliest deadline goes first.

    A call's deadline comes from its own timeout and its callers'. With none, it is `budget` after its
    request began. With `shed_late`, a call that leaves the queue past its deadline is shed.
    """

    budget_ns: int64_t
    shed_late: cython.bint

    def __init__(self, budget: str | float = "1s", shed_late: bool = False) -> None:
        self.budget_ns = nanoseconds(budget)
        self.shed_late = shed_late

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _rank(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.double:
        return (
            call.origin.request_started_ns + self.budget_ns if call.deadline_ns == NEVER else call.deadline_ns
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _shed(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.bint:
        return self.shed_late and now_ns > self._rank(call, now_ns)
