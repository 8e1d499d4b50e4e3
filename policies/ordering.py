"""Which queued call goes next, and which is shed."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import NAN, isnan
from cython.cimports.tailtwin.policies.hooks import RANK, SHED_HOOK
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import CallRecord
from cython.cimports.tailtwin.policies.views import Call


class Ordering(Policy):
    """Orders the queue of each pool. By default calls go in order of arrival, and none is shed."""

    def rank(self, call: Call, now_ns: int) -> float:
        """Asked as a call is queued. The lowest goes first, and equal ranks go in order of arrival."""
        return self._rank(cython.cast(Call, call, typecheck=True).record, now_ns)

    def shed(self, call: Call, now_ns: int) -> bool:
        """Asked as a call leaves the queue. If true, the call is refused and does not run."""
        return self._shed(cython.cast(Call, call, typecheck=True).record, now_ns)

    def _rank_in_python(self, call: CallRecord, now_ns: int) -> int:
        with cython.gil:
            answer = self.consult(RANK, self.view.snapshot(call), now_ns)
            try:
                call.rank = cython.cast(cython.double, answer)
            except (TypeError, OverflowError):
                call.rank = NAN
            if isnan(call.rank):
                self.refuse(RANK, answer, "a number")
                call.rank = self._rank(call, now_ns)
        return 0

    def _shed_in_python(self, call: CallRecord, now_ns: int) -> bool:
        with cython.gil:
            answer = self.consult(SHED_HOOK, self.view.snapshot(call), now_ns)
            if answer is not None and answer is not False and answer is not True and not _is_truth(answer):
                self.refuse(SHED_HOOK, answer, "true or false")
                return False
            return bool(answer)

    def _rank(self, call: CallRecord, now_ns: int) -> float:
        return call.received_ns

    def _shed(self, call: CallRecord, now_ns: int) -> bool:
        return False


def _is_truth(answer: object) -> bool:
    """numpy's booleans and plain 0 and 1 will do."""
    return isinstance(answer, int) or type(answer).__name__ in ("bool", "bool_")
