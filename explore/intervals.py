"""Student's t on independent replications."""

import math
from collections.abc import Sequence
from statistics import fmean

CONFIDENCE = 0.95

Interval = tuple[float, float]


def interval(samples: Sequence[float], confidence: float = CONFIDENCE) -> Interval | None:
    """The interval of their mean. One sample gives none."""
    if len(samples) < 2:
        return None
    from scipy.special import stdtrit  # It takes longer to load than a short sweep does to start.

    count, mean = len(samples), fmean(samples)
    variance = math.fsum((sample - mean) ** 2 for sample in samples) / (count - 1)
    half_width = float(stdtrit(count - 1, (1 + confidence) / 2)) * math.sqrt(variance / count)
    return mean - half_width, mean + half_width


def differ(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether paired samples tell two means apart."""
    bounds = interval([one - other for one, other in zip(first, second, strict=True)])
    return bounds is not None and not bounds[0] <= 0 <= bounds[1]
