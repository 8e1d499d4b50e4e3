"""Ranks rivals that faced the same load."""

import math
from collections.abc import Sequence
from typing import Any

from tailtwin.explore.intervals import Interval, differ, interval
from tailtwin.explore.pooling import pooled
from tailtwin.model.result import Result
from tailtwin.model.tables import key_parts

# Losing this share of the requests more than a rival moves a p99 by a hundredth of its tail.
TOLERATED_LOSS = 1e-4
FIGURES = ("mean", "p50", "p90", "p99", "p999")


class Row(Result, kw_only=True):
    """One combination: the pooled result of its replications, and its place among its rivals."""

    settings: dict[str, Any]
    replications: int
    rank: int = 1  # rivals that are tied share one
    tied: bool = False
    loses_more: bool = False  # it failed, shed or left more requests than a rival did
    intervals: dict[str, Interval | None]  # 95%, of `latency_us`' figures and of `busy_cores`
    p99_by_replication_us: list[float | None]

    def tidy(self) -> dict[str, Any]:
        """As one row of a sweep's table."""
        bounds = {
            f"{figure}_{end}{'' if figure == 'busy_cores' else '_us'}": ends and ends[side]
            for figure, ends in self.intervals.items()
            for side, end in enumerate(("low", "high"))
        }
        names = ("rank", "tied", "saturated", "replications", "rate_rps", "throughput_rps")
        cpu = {"busy_cores": self.cpu.busy_cores, "cpu_us_per_request": self.cpu.us_per_request}
        standing = self.settings | {name: self[name] for name in names}
        return standing | self.latency_us.columns() | cpu | bounds | self.requests.to_dict()


def is_load_key(key: str) -> bool:
    return key_parts(key)[0] == "load"


def ranked(
    settings: Sequence[dict[str, Any]], replicated: Sequence[Sequence[Result]], figure: str = "p99"
) -> list[Row]:
    """Best first: those that kept up, then those that lost the fewest requests, then by `figure`."""
    rows = [Row(**row_fields(own, results)) for own, results in zip(settings, replicated, strict=True)]
    samples = {
        id(row): [result.latency_us[figure] for result in results]
        for row, results in zip(rows, replicated, strict=True)
    }
    put_in_order(rows, figure)
    leader = None
    for place, row in enumerate(rows, start=1):
        if (
            leader
            and _standing(leader) == _standing(row)
            and _are_tied(samples[id(leader)], samples[id(row)])
        ):
            row.rank, row.tied, leader.tied = leader.rank, True, True
        else:
            row.rank, leader = place, row
    return rows


def put_in_order(rows: list[Row], figure: str) -> None:
    """As `ranked` does, with no regard to ties."""
    for saturated in (False, True):
        rivals = [row for row in rows if row.saturated == saturated]
        least_lost = min((row.requests.lost_share for row in rivals), default=0)
        for row in rivals:
            row.loses_more = row.requests.lost_share > least_lost + TOLERATED_LOSS
    rows.sort(key=lambda row: (_standing(row), _latency_us(row, figure)))


def row_fields(settings: dict[str, Any], results: Sequence[Result]) -> dict[str, Any]:
    figures = {name: [result.latency_us[name] for result in results] for name in FIGURES}
    figures["busy_cores"] = [result.cpu.busy_cores for result in results]
    intervals = {name: None if None in samples else interval(samples) for name, samples in figures.items()}
    return pooled(results) | {
        "settings": settings,
        "replications": len(results),
        "intervals": intervals,
        "p99_by_replication_us": figures["p99"],
    }


def _latency_us(row: Row, figure: str) -> float:
    return math.inf if row.latency_us[figure] is None else row.latency_us[figure]


def _standing(row: Row) -> tuple[bool, float]:
    """What counts before latency. The tail of a saturated run says only how long the run was."""
    if row.saturated:
        return True, -row.throughput_rps
    return False, row.requests.lost_share if row.loses_more else 0


def _are_tied(one: list[Any], other: list[Any]) -> bool:
    return one == other if len(one) == 1 or None in one + other else not differ(one, other)
