"""Which queued call goes next, and which is shed."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import isnan
from cython.cimports.tailtwin.policies.hooks import RANK, SHED_HOOK, bit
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

    def ask_rank(self, call: CallRecord, now_ns: int) -> int:
        """Sets `call.rank`."""
        if self.overridden & bit(RANK):
            return self._rank_in_python(call, now_ns)
        call.rank = self._rank(call, now_ns)
        return 0

    def ask_shed(self, call: CallRecord, now_ns: int) -> bool:
        return (
            self._shed_in_python(call, now_ns)
            if self.overridden & bit(SHED_HOOK)
            else self._shed(call, now_ns)
        )

    def _rank_in_python(self, call: CallRecord, now_ns: int) -> int:
        with cython.gil:
            try:
                answer = self.overrides[RANK](self.view.snapshot(call), now_ns)
            except Exception as error:
                raise self.blame(RANK, error) from error
            try:
                rank = cython.cast(cython.double, answer)
            except (TypeError, OverflowError):
                raise self.refuse(RANK, answer, "a number") from None
            if isnan(rank):
                raise self.refuse(RANK, answer, "a number")
        call.rank = rank
        return 0

    def _shed_in_python(self, call: CallRecord, now_ns: int) -> bool:
        with cython.gil:
            try:
                return bool(self.overrides[SHED_HOOK](self.view.snapshot(call), now_ns))
            except Exception as error:
                raise self.blame(SHED_HOOK, error) from error

    def _rank(self, call: CallRecord, now_ns: int) -> float:
        return call.received_ns

    def _shed(self, call: CallRecord, now_ns: int) -> bool:
        return False
