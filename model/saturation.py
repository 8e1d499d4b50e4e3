"""Tells a backlog that keeps growing from one that only wanders."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

PARTS = 4


class Sample(NamedTuple):
    arrived: int  # requests so far
    backlog: int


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
