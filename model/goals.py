"""Latency goals as people write them: `p99<5ms`, or several, as in `p50 < 1ms, p99.9 <= 10ms, lost < 1%`."""

import re
from typing import NamedTuple

from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.result import PERCENTILES, Result
from tailtwin.model.units import US, format_ns, nanoseconds, split_unit

LOST = "lost"
_CLAUSE = re.compile(r"\s*([\w.]+)\s*(?:<=?|\N{LESS-THAN OR EQUAL TO})\s*(\S.*?)\s*")
_OTHER_NAMES = {"median": "p50", "p999": "p99.9", "p9999": "p99.99", "avg": "mean", "average": "mean"}


class Goal(NamedTuple):
    figure: str  # "mean", "max", a percentile such as "p99.9", or LOST: the share of requests not completed
    bound: float  # in microseconds, or a share

    def figure_of(self, result: Result) -> float | None:
        if self.figure == LOST:
            return result.requests.lost_share
        return (
            result.percentiles_us.get(self.figure)
            if self.figure[0] == "p"
            else result.latency_us[self.figure]
        )

    def text(self, amount: float) -> str:
        return f"{100 * amount:.3g}%" if self.figure == LOST else format_ns(amount * US)

    def __str__(self) -> str:
        return f"{self.figure}<{self.text(self.bound)}"


def parse_goals(text: str) -> list[Goal]:
    clauses = re.split(r"[,;&]+(?!\d)| and ", text.casefold())
    with inside(repr(text)):
        return [_goal(clause) for clause in [clause for clause in clauses if clause.strip()] or [""]]


def _goal(clause: str) -> Goal:
    if not (match := _CLAUSE.fullmatch(clause)):
        raise InputError("a goal is written like 'p99<5ms'; in a shell, quote it")
    figure = _OTHER_NAMES.get(match[1], match[1])
    if figure == LOST:
        amount, unit = split_unit(match[2])
        if unit != "%" or amount > 100:
            raise InputError("the requests that may be lost are a share, such as lost<1%")
        return Goal(LOST, amount / 100)
    if figure not in ("mean", "max", *PERCENTILES):
        raise unknown("figure", figure, ["mean", "max", LOST, *PERCENTILES])
    return Goal(figure, nanoseconds(match[2]) / US)
