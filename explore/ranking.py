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


class Row(Result, kw_only=True):
    """One combination: the pooled result of its replications, and its place among its rivals."""

    settings: dict[str, Any]
    rank: int = 1  # rivals that are tied share one
    tied: bool = False
    loses_more: bool = False  # it failed, shed or left more requests than a rival did
    intervals: dict[str, Interval | None]  # 95%, of `latency_us`' figures and of `busy_cores`
    p99_by_replication_us: list[float | None]


def is_load_key(key: str) -> bool:
    return key_parts(key)[0] == "load"


def ranked(settings: Sequence[dict[str, Any]], replicated: Sequence[Sequence[Result]]) -> list[Row]:
    """Best first: those that kept up, then those that lost the fewest requests, then by p99."""
    rows = [_row(own, results) for own, results in zip(settings, replicated, strict=True)]
    for row in rows:
        least_lost = min(rival.requests.lost_share for rival in rows if rival.saturated == row.saturated)
        row.loses_more = row.requests.lost_share > least_lost + TOLERATED_LOSS
    rows.sort(key=lambda row: (_standing(row), row.latency_us.p99 or math.inf))
    leader = rows[0]
    for place, row in enumerate(rows[1:], start=2):
        if _are_tied(leader, row):
            row.rank, row.tied, leader.tied = leader.rank, True, True
        else:
            row.rank, leader = place, row
    return rows


def _row(settings: dict[str, Any], results: Sequence[Result]) -> Row:
    figures = {
        name: [result.latency_us[name] for result in results]
        for name in ("mean", "p50", "p90", "p99", "p999")
    }
    figures["busy_cores"] = [result.cpu.busy_cores for result in results]
    intervals = {name: None if None in samples else interval(samples) for name, samples in figures.items()}
    return Row(
        **pooled(results), settings=settings, intervals=intervals, p99_by_replication_us=figures["p99"]
    )


def _standing(row: Row) -> tuple[bool, float]:
    """What counts before latency. The tail of a saturated run says only how long the run was."""
    if row.saturated:
        return True, -row.throughput_rps
    return False, row.requests.lost_share if row.loses_more else 0


def _are_tied(one: Row, other: Row) -> bool:
    if _standing(one) != _standing(other):
        return False
    samples: list[Any] = [one.p99_by_replication_us, other.p99_by_replication_us]
    if len(samples[0]) == 1 or None in samples[0] + samples[1]:
        return samples[0] == samples[1]
    return not differ(*samples)
