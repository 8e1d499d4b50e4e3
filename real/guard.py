"""Judges a serving gateway's recent requests against latency goals."""

import math
from typing import Any, NamedTuple

from tailtwin.model.goals import LOST, Goal
from tailtwin.model.units import US

LEAST_FOR_A_MEAN = 100


class _Totals(NamedTuple):
    requests: int
    amount: float  # the requests that missed the goal or, for a mean, the sum of the latencies


class Guard:
    """A request that is shed, times out or is still unanswered past the bound is as bad as a slow one."""

    def __init__(self, gateway: Any, goals: list[Goal]) -> None:
        self._gateway, self._goals = gateway, goals
        self.start_afresh()

    def start_afresh(self) -> None:
        with self._gateway.hub:
            self._before = [self._totals(goal) for goal in self._goals]

    def breach(self) -> str | None:
        """How a goal has been missed since the start, by more than chance would explain."""
        for goal, before in zip(self._goals, self._before, strict=True):
            with self._gateway.hub:
                now = self._totals(goal)
                overdue = 0 if goal.figure in (LOST, "mean") else self._gateway.older_than(goal.bound * US)
            requests, amount = now.requests - before.requests + overdue, now.amount - before.amount + overdue
            if goal.figure == "mean":
                if requests >= LEAST_FOR_A_MEAN and amount > goal.bound * requests:
                    return f"{goal} was missed: the mean was {goal.text(amount / requests)}"
            elif amount > _allowed(goal, requests):
                return f"{goal} was missed by {amount:,.0f} of {requests:,} requests"
        return None

    def _totals(self, goal: Goal) -> _Totals:
        tally = self._gateway.tally
        counts = tally.requests(0)
        ended = counts.completed + counts.failed + counts.shed
        if goal.figure == "mean":
            return _Totals(counts.completed, (tally.latency().mean or 0) * counts.completed)
        return _Totals(
            ended, ended - counts.completed if goal.figure == LOST else tally.late(goal.bound * US)
        )


def _allowed(goal: Goal, requests: int) -> float:
    if goal.figure == "max":
        return 0
    expected = requests * (goal.bound if goal.figure == LOST else 1 - float(goal.figure[1:]) / 100)
    return expected + 3 * math.sqrt(expected) + 2
