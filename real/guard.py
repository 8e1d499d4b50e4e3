"""Judges a serving gateway's recent requests against latency goals."""

import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from tailtwin.model.goals import LOST, Goal
from tailtwin.model.units import US

LEAST_REQUESTS = 100  # in a window; in a mean, one that is lost or stuck weighs as much as these


class Totals(NamedTuple):
    requests: int
    amount: float  # the requests that missed the goal or, for a mean, the sum of the latencies
    overdue: int  # still unanswered past the bound or, for a mean, far past it


AskTotals = Callable[[list[Goal]], Awaitable[list[list[Totals]]]]  # of each gateway


class Guard:
    """A request that is shed, times out or is still unanswered past the bound is as bad as a slow one."""

    def __init__(self, ask_totals: AskTotals, goals: list[Goal]) -> None:
        self._ask_totals, self._goals = ask_totals, goals

    async def start_afresh(self) -> None:
        self._before = await self._totals()

    async def has_seen_enough(self) -> bool:
        """Until it has, a fresh start would forget misses that are too few to tell, and go on doing so."""
        pairs = zip(self._before, await self._totals(), strict=True)
        return not any(0 <= now.requests - before.requests < LEAST_REQUESTS for before, now in pairs)

    async def breach(self) -> str | None:
        """How a goal has been missed since the start, by more than chance would explain."""
        for goal, before, now in zip(self._goals, self._before, await self._totals(), strict=True):
            # An executor that dies takes its counts with it.
            requests = max(0, now.requests - before.requests) + now.overdue
            weight = LEAST_REQUESTS * goal.bound if goal.figure == "mean" else 1
            amount = now.amount - before.amount + now.overdue * weight
            if goal.figure == "mean":
                if requests and amount > goal.bound * max(requests, LEAST_REQUESTS):
                    return f"{goal} was missed: the mean counted as {goal.text(amount / requests)}"
            elif amount > _allowed(goal, requests):
                return f"{goal} was missed by {amount:,.0f} of {requests:,} requests"
        return None

    async def _totals(self) -> list[Totals]:
        by_gateway = await self._ask_totals(self._goals)
        return [
            Totals(*[sum(totals[index][field] for totals in by_gateway) for field in range(3)])  # type: ignore[arg-type]
            for index in range(len(self._goals))
        ]


def totals_of(gateway: Any, goal: Goal) -> Totals:
    with gateway.hub:
        tally = gateway.tally
        counts = tally.requests(0)
        ended = counts.completed + counts.failed + counts.shed
        if goal.figure == "mean":
            far_us = LEAST_REQUESTS * goal.bound
            sum_us = (tally.latency().mean or 0) * counts.completed + far_us * counts.shed
            return Totals(counts.completed + counts.shed, sum_us, gateway.older_than(far_us * US))
        if goal.figure == LOST:
            return Totals(ended, ended - counts.completed, 0)
        return Totals(ended, tally.late(goal.bound * US), gateway.older_than(goal.bound * US))


def _allowed(goal: Goal, requests: int) -> float:
    if goal.figure == "max":
        return 0
    expected = requests * (goal.bound if goal.figure == LOST else 1 - float(goal.figure[1:]) / 100)
    return expected + 3 * math.sqrt(expected) + 2
