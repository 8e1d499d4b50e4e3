"""Writes each recorded call as steps which, run with nothing in their way, take just as long as it did.

Activities that overlap make a stage, and the time between stages is the function's own. Within a stage,
an activity follows the latest one to have ended before it started, so that it moves when that one does.
"""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.model.bodies import (
    CALL_STEP,
    DETACH_STEP,
    END_STEP,
    FORK_STEP,
    JOIN_STEP,
    OWN_STEP,
    VERB_BITS,
    WAIT_STEP,
)
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.traces.activity import CALLS, WAITS, WORKS, Activity
from cython.cimports.tailtwin.traces.tree import NO_NODE, Rank, set_rank, sort_ranks

from tailtwin.traces.forest import Forest

MOST_STEPS_PER_ACTIVITY = 5
MOST_STEPS_PER_CALL = 2  # besides those


class Scripter:
    """`steps` has room enough."""

    step_count: int

    def __init__(self, forest: Forest, body_of: Any, steps: Any, first_step: Any) -> None:
        self.calls, self.activities, self.first_activity = (
            forest.calls,
            forest.activities,
            forest.first_activity,
        )
        self.body_of, self.steps, self.first_step, self.step_count = body_of, steps, first_step, 0
        self.arena = arena = Arena()
        room, functions = int(forest.calls["activity_count"].max()), len(forest.origins)
        self.ranks = cython.cast(cython.pointer[Rank], arena.take(room * cython.sizeof(Rank)))
        self.before = cython.cast(cython.p_int, arena.take(room * cython.sizeof(cython.int)))
        self.after = cython.cast(cython.p_int, arena.take(room * cython.sizeof(cython.int)))
        self.ended = cython.cast(cython.p_int, arena.take(room * cython.sizeof(cython.int)))
        self.callee_calls = cython.cast(cython.p_int, arena.take(functions * cython.sizeof(cython.int)))
        self.callee_path_calls = cython.cast(cython.p_int, arena.take(functions * cython.sizeof(cython.int)))

    def write_function(self, order: Any, first_body: int, end_body: int) -> tuple[Any, ...]:
        """`order` has the call of each body. Gives the means of `RecordedFunction`, by callees' numbers."""
        self.own_ns = self.path_ns = 0.0
        self.callees: list[int] = []
        for body in range(first_body, end_body):
            self.first_step[body] = self.step_count
            self._call(order[body])
        count, calls = float(end_body - first_body), {}
        for callee in self.callees:
            calls[callee] = self.callee_calls[callee] / count, self.callee_path_calls[callee] / count
            self.callee_calls[callee] = self.callee_path_calls[callee] = 0
        return self.own_ns / count, self.path_ns / count, calls

    def _call(self, call: int) -> int:
        first, last, reach_ns = (
            self.first_activity[call],
            self.first_activity[call + 1],
            cython.cast(int64_t, 0),
        )
        while first < last:
            stage, count = cython.address(self.activities[first]), 1
            self._timed(OWN_STEP, stage.start_ns - reach_ns, True)
            reach_ns = stage.end_ns
            while first + count < last and stage[count].start_ns < reach_ns:
                reach_ns = max(reach_ns, stage[count].end_ns)
                count += 1
            if count == 1:
                self._activity(stage, 0, True)
            else:
                self._parallel(stage, count)
            first += count
        self._timed(OWN_STEP, self.calls[call].duration_ns - reach_ns, True)
        self._step(END_STEP, 0)
        return 0

    def _parallel(self, stage: Activity, count: int) -> int:
        self._chain(stage, count)
        critical = self.ranks[count - 1].item
        while self.before[critical] != NO_NODE:
            critical = self.before[critical]
        for head in range(count):
            if self.before[head] == NO_NODE:
                fork, at, reach_ns = self.step_count, head, stage.start_ns
                self._step(FORK_STEP, 0)
                while at != NO_NODE:
                    self._activity(stage + at, stage[at].start_ns - reach_ns, head == critical)
                    reach_ns, at = stage[at].end_ns, self.after[at]
                self._step(END_STEP, 0)
                self.steps[fork] |= self.step_count - fork - 1 << VERB_BITS
        self._step(JOIN_STEP, 0)
        return 0

    def _chain(self, stage: Activity, count: int) -> None:
        """Fills `before` and `after`, and leaves `ranks` in order of the ends."""
        ranks, passed, ended = self.ranks, 0, 0
        for at in range(count):
            set_rank(ranks + at, stage[at].end_ns, 0, 0, at)
        sort_ranks(ranks, count)
        for at in range(count):
            while passed < count and ranks[passed].first <= stage[at].start_ns and ranks[passed].item < at:
                self.ended[ended] = ranks[passed].item
                passed, ended = passed + 1, ended + 1
            self.before[at] = self.after[at] = NO_NODE
            if ended:
                ended -= 1
                self.before[at], self.after[self.ended[ended]] = self.ended[ended], at

    def _activity(self, activity: Activity, delay_ns: int, is_on_path: bool) -> int:
        """A delay beside other branches is a wait: as work, it would hold up the call's one thread."""
        length_ns = activity.end_ns - activity.start_ns
        if activity.verb == WAITS:
            self._timed(WAIT_STEP, delay_ns + length_ns, is_on_path)
        elif activity.verb == WORKS:
            self._timed(WAIT_STEP, delay_ns, is_on_path)
            self._timed(OWN_STEP, length_ns, is_on_path)
        else:
            callee, is_awaited = self.calls[activity.subject], activity.verb == CALLS
            self._timed(WAIT_STEP, delay_ns + max(length_ns - callee.duration_ns, 0), is_on_path)
            self._step(CALL_STEP if is_awaited else DETACH_STEP, self.body_of[activity.subject])
            if not self.callee_calls[callee.function]:
                self.callees.append(callee.function)
            self.callee_calls[callee.function] += 1
            self.callee_path_calls[callee.function] += is_on_path and is_awaited
        return 0

    def _timed(self, verb: int, time_ns: int, is_on_path: bool) -> None:
        if time_ns > 0:
            self._step(verb, time_ns)
            self.own_ns += time_ns * (verb == OWN_STEP)
            self.path_ns += time_ns * is_on_path

    def _step(self, verb: int, amount: int) -> None:
        self.steps[self.step_count] = amount << VERB_BITS | verb
        self.step_count += 1
