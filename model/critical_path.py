"""The critical path of a request: the chain of legs, back from its answer, that each held up the next."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tailtwin.model.recording import STAGES, Leg, Recording, Rows
from tailtwin.model.result import Record
from tailtwin.model.units import US

TAIL_SHARE = 0.01
MEDIAN_SHARE = 0.02  # of the requests, around the middle one
MOST_ATTEMPTS = 20_000  # in one breakdown; a larger band of requests is sampled evenly

_ONLY = {stage: [int(other == stage) for other in STAGES] for stage in STAGES}


class Piece(NamedTuple):
    """A leg, or a part of one. With no `weights` it stands for a whole attempt."""

    to_ns: int
    from_ns: int
    attempt: int
    weights: list[int] | None  # in the proportions of its stages
    ready_ns: int = 0  # of a wait or a callee: when only the way back to the worker was left


class Breakdown(Record):
    """Means over some requests. The stages add up to the latency, and the functions to the stages."""

    requests: int
    latency_us: float
    stages_us: dict[str, float]
    functions: dict[str, dict[str, float]]  # the costliest first


def median_and_tail(recording: Recording) -> tuple[Breakdown, Breakdown]:
    """Of the completed requests: those around the median, and the slowest 1%."""
    numbers = by_latency(recording)
    middle, margin = (len(numbers) - 1) // 2, int(len(numbers) * MEDIAN_SHARE / 2)
    slowest = max(1, round(len(numbers) * TAIL_SHARE))
    return breakdown(recording, numbers[middle - margin : middle + margin + 1]), breakdown(
        recording, numbers[-slowest:]
    )


def by_latency(recording: Recording) -> Rows:
    """The numbers of the completed requests, the fastest first."""
    completed = recording.requests["outcome"] == 0
    order = np.argsort(recording.latencies_ns[completed], kind="stable")
    return recording.requests["request"][completed][order]


def breakdown(recording: Recording, requests: Rows) -> Breakdown:
    """Where the time of these requests went, along their critical paths."""
    attempts = len(requests) * len(recording.attempts) // max(1, len(recording.requests))
    step = attempts // MOST_ATTEMPTS + 1
    requests = requests[min(step, len(requests)) // 2 :: step]
    totals_ns = np.zeros((len(recording.functions), len(STAGES)))
    for request in requests.tolist():
        own = recording.attempts_of(request)
        if path := critical_path(recording, request):
            ends_ns, starts_ns, ids, weights, _ = map(np.array, zip(*path, strict=True))
            shares = weights / weights.sum(axis=1, keepdims=True)
            functions = own["function"][np.searchsorted(own["id"], ids)]
            np.add.at(totals_ns, functions, shares * (ends_ns - starts_ns)[:, None])
    means_us = (totals_ns / max(1, len(requests)) / US).round(6)
    costliest = np.argsort(-means_us.sum(axis=1), kind="stable")
    return Breakdown(
        requests=len(requests),
        latency_us=round(float(means_us.sum()), 6),
        stages_us=_named(means_us.sum(axis=0).round(6)),
        functions={
            recording.functions[row]: _named(means_us[row]) for row in costliest if means_us[row].any()
        },
    )


def critical_path(recording: Recording, request: int) -> list[Piece]:
    """Pieces that cover the request's latency with no gap or overlap, the last first."""
    attempts = recording.attempts_of(request)
    legs: dict[tuple[int, int], list[Piece]] = defaultdict(list)
    for _, attempt, kind, from_ns, to_ns, stages_ns in recording.legs_of(request).tolist():
        if to_ns > from_ns:
            weights = stages_ns.tolist()
            ready_ns = from_ns + weights[STAGES.index("wait")]
            legs[attempt, kind].append(Piece(to_ns, from_ns, attempt, weights, ready_ns))
    callees: dict[int, list[Piece]] = defaultdict(list)
    readings = attempts[["answered_ns", "sent_ns", "id", "completed_ns", "parent", "detached"]]
    for answered_ns, sent_ns, attempt, completed_ns, parent, detached in readings.tolist():
        if not detached and answered_ns > sent_ns:
            callees[parent].append(Piece(answered_ns, sent_ns, attempt, None, completed_ns))

    roots = callees[0]
    if not roots:
        return []
    last = max(roots, key=_end)
    unopened = list(_way_back([], roots, last.attempt, min(root.from_ns for root in roots), last.to_ns))[::-1]
    path = []
    while unopened:  # A stack, not recursion: a chain of calls may be thousands deep.
        piece = unopened.pop()
        if piece.weights is not None:
            path.append(piece)
        else:
            unopened += reversed(list(_opened(piece, legs, callees[piece.attempt])))
    return path


def _opened(whole: Piece, legs: dict[tuple[int, int], list[Piece]], callees: list[Piece]) -> Iterator[Piece]:
    """An attempt's own path. It may be cut short at the end, if its caller gave up on it."""
    attempt, until_ns = whole.attempt, whole.to_ns
    for outbound in legs[attempt, Leg.OUTBOUND]:
        if outbound.from_ns < until_ns:
            yield outbound._replace(to_ns=until_ns)
            until_ns = outbound.from_ns
    inbound = legs[attempt, Leg.INBOUND]
    started_ns = min(until_ns, inbound[0].to_ns) if inbound else whole.from_ns
    blockers = callees + legs[attempt, Leg.SLEEP]
    yield from _way_back(legs[attempt, Leg.RUN], blockers, attempt, started_ns, until_ns)
    if started_ns > whole.from_ns:
        yield inbound[0]._replace(to_ns=started_ns)


def _way_back(
    runs: list[Piece], blockers: list[Piece], attempt: int, from_ns: int, at_ns: int
) -> Iterator[Piece]:
    """From `at_ns` back to `from_ns`: a run if the attempt was running, or else what it last waited for."""
    runs = sorted(runs, key=_end)
    blockers = sorted(_as_felt(blockers, runs, attempt), key=_end)
    if blockers and blockers[-1].from_ns < at_ns < blockers[-1].to_ns:
        blockers[-1] = blockers[-1]._replace(to_ns=at_ns)
    while at_ns > from_ns:
        while runs and runs[-1].from_ns >= at_ns:
            runs.pop()
        while blockers and blockers[-1].to_ns > at_ns:
            blockers.pop()
        latest = max([*runs[-1:], *blockers[-1:]], key=_end, default=None)
        if latest and latest.to_ns >= at_ns:
            piece = latest._replace(from_ns=max(from_ns, latest.from_ns), to_ns=at_ns)
        else:  # It awaited something of which nothing was recorded, such as a library.
            piece = Piece(at_ns, max(from_ns, latest.to_ns) if latest else from_ns, attempt, _ONLY["wait"])
        yield piece
        at_ns = piece.from_ns


def _as_felt(blockers: list[Piece], runs: list[Piece], attempt: int) -> Iterator[Piece]:
    """An answer that lay ready while the attempt ran another branch delayed it only by being read."""
    ends_ns = [run.to_ns for run in runs]
    ran_ns = [0, *accumulate(run.to_ns - run.from_ns for run in runs)]
    for blocker in blockers:
        first, after = bisect_right(ends_ns, blocker.ready_ns), bisect_right(ends_ns, blocker.to_ns)
        overlap_ns = 0
        if first < after:
            overlap_ns = ran_ns[after] - ran_ns[first] - max(0, blocker.ready_ns - runs[first].from_ns)
        if 2 * overlap_ns <= blocker.to_ns - blocker.ready_ns or not overlap_ns:
            yield blocker
        elif ends_ns[after - 1] < blocker.to_ns:
            yield Piece(blocker.to_ns, ends_ns[after - 1], attempt, _ONLY["channel"])


def _end(piece: Piece) -> int:
    return piece.to_ns


def _named(stages_us: Rows) -> dict[str, float]:
    return dict(zip(STAGES, stages_us.tolist(), strict=True))
