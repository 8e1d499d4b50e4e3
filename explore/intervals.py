"""Student's t on independent replications."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from scipy.special import stdtrit

CONFIDENCE = 0.95

Interval = tuple[float, float]


def interval(samples: Sequence[float]) -> Interval | None:
    """The 95% interval of their mean. One sample gives none."""
    if len(samples) < 2:
        return None
    quantile = float(stdtrit(len(samples) - 1, (1 + CONFIDENCE) / 2))
    half_width = quantile * stdev(samples) / math.sqrt(len(samples))
    return fmean(samples) - half_width, fmean(samples) + half_width


def differ(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether paired samples tell two means apart."""
    bounds = interval([one - other for one, other in zip(first, second, strict=True)])
    return bounds is not None and not bounds[0] <= 0 <= bounds[1]
