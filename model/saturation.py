"""How much backlog a run may hold, and how to tell one that keeps growing from one that only wanders."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tailtwin.model.deployment import Deployment
from tailtwin.model.units import SECOND

CHECKPOINTS = 128  # samples of the backlog in a run
PARTS = 4
BACKLOG_CALLS = 1_000_000
MAX_BACKLOG = 10_000_000


class Sample(NamedTuple):
    arrived: int  # requests so far
    backlog: int


def backlog_limit(deployment: Deployment) -> int:
    """Enough to bound memory, but well above what the load would hold in flight with no queueing."""
    load, graph = deployment.scenario.load, deployment.graph
    if load.max_backlog:
        return load.max_backlog
    if not load.rates:
        return MAX_BACKLOG  # The clients, or the recorded arrivals, are a bound already.
    unqueued = max(rate.amount for rate in load.rates) * graph.latency_ns / SECOND
    return round(min(max(BACKLOG_CALLS / max(10, graph.calls_per_request), 100, 10 * unqueued), MAX_BACKLOG))


def patience_ns(deployment: Deployment) -> float:
    """How long to wait for what was measured to finish, once the load has stopped."""
    return max(60 * SECOND, deployment.duration_ns, 100 * deployment.graph.latency_ns)


def backlog_grows(
    deployment: Deployment, samples: Sequence[Sample], steady_from: int, rate_rps: float
) -> bool:
    """The rate last changed, to `rate_rps`, before the sample `steady_from`.

    A higher rate holds more requests in flight, so only growth since then is telling.
    """
    if deployment.scenario.load.is_one_replay:
        return False  # Its bursts are no trend, and every request is to have its answer.
    if len(samples) - steady_from >= CHECKPOINTS // 16:
        return keeps_growing(samples[steady_from:])
    explained = 10 * rate_rps * deployment.graph.latency_ns / SECOND
    return any(
        keeps_growing(samples[start:]) and samples[-1].backlog > explained
        for start in (0, CHECKPOINTS // 2, CHECKPOINTS * 3 // 4)
    )


def keeps_growing(samples: Sequence[Sample]) -> bool:
    """Whether the backlog's floor rose through every quarter of `samples`, by more than chance would do.

    At exactly full load the backlog is a random walk, which strays about the square root of the arrivals.
    Floors are compared because a burst or one long call lifts a mean, but a system that keeps up recovers.
    """
    if len(samples) < PARTS:
        return False
    bounds = [len(samples) * part // PARTS for part in range(PARTS + 1)]
    floors = [min(sample.backlog for sample in samples[start:end]) for start, end in pairwise(bounds)]
    arrivals = samples[-1].arrived - samples[0].arrived
    return all(low < high for low, high in pairwise(floors)) and floors[-1] - floors[0] > math.sqrt(arrivals)
