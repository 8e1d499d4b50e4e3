"""Calls' timeouts and back-offs, in one lane for each length, so that setting or clearing one costs O(1)."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.records import NONE, CallRecord, Lane


class Timers:
    def __init__(self, lengths_ns: list[int]) -> None:
        self.arena = Arena()
        self.count = len(lengths_ns)
        self.lanes = cython.cast(cython.pointer[Lane], self.arena.take(self.count * cython.sizeof(Lane)))
        for index in range(self.count):
            self.lanes[index] = Lane(length_ns=lengths_ns[index], first=NONE, last=NONE)

    def start(self, calls: CallRecord, call: int, lane: int, now_ns: int) -> int:
        """Returns when the timer expires."""
        last = self.lanes[lane].last
        if last == NONE:
            self.lanes[lane].first = call
        else:
            calls[last].later = call
        self.lanes[lane].last = call
        calls[call].lane = lane
        calls[call].earlier = last
        calls[call].later = NONE
        calls[call].expires_ns = now_ns + self.lanes[lane].length_ns
        return calls[call].expires_ns

    def stop(self, calls: CallRecord, call: int) -> None:
        lane = self.lanes + calls[call].lane
        earlier, later = calls[call].earlier, calls[call].later
        if earlier == NONE:
            lane.first = later
        else:
            calls[earlier].later = later
        if later == NONE:
            lane.last = earlier
        else:
            calls[later].earlier = earlier
        calls[call].lane = NONE

    def earliest(self, calls: CallRecord) -> int:
        """The call whose timer expires next, or NONE."""
        best = cython.cast(cython.int, NONE)
        for lane in range(self.count):
            call = self.lanes[lane].first
            if call != NONE and (best == NONE or calls[call].expires_ns < calls[best].expires_ns):
                best = call
        return best
