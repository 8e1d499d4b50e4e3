"""The shortest way to write a distribution that stays close to what was recorded."""

import math
from collections import Counter
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from tailtwin.model.distributions import MAX_SIGMA
from tailtwin.model.units import format_ns
from tailtwin.traces.polyline import fewest_corners

Floats = NDArray[np.float64]

# How far a written distribution's quantiles may lie from the recorded ones, on average, as a share of the
# mean. The mean is then no further off than this.
TOLERANCE = 0.05
MAX_POINTS = 12  # of an empirical distribution, even if they miss the tolerance
MAX_COUNT_BINS = 5

_PERCENTILES = np.array([0, 1, *range(5, 90, 5), 90, 93, 95, 97, 98, 99, 99.5, 99.8, 99.9, 100])
# Distributions are compared in the middles of cells, several between each percentile and the next.
_CELLS_PER_GAP = 4
_WIDTHS = np.repeat(np.diff(_PERCENTILES) / 100 / _CELLS_PER_GAP, _CELLS_PER_GAP)
_GRID = np.cumsum(_WIDTHS) - _WIDTHS / 2
_P99_SIGMAS = NormalDist().inv_cdf(0.99)
_NORMAL = np.array([NormalDist().inv_cdf(share) for share in _GRID])
_CORNERS = _PERCENTILES / 100


def written_times(times_ns: Floats) -> str:
    """A constant, a lognormal or a few percentiles: the first of them that is within the tolerance."""
    if len(times_ns) == 1:
        return format_ns(times_ns[0])
    # Each sample stands in the middle of its share, which keeps the mean.
    shares, ordered_ns = (np.arange(len(times_ns)) + 0.5) / len(times_ns), _with_even_top(np.sort(times_ns))
    recorded_ns = np.interp(_GRID, shares, ordered_ns)
    mean_ns = float(times_ns.mean())

    def error_ns(fitted_ns: Floats | float) -> float:
        return float(np.abs(fitted_ns - recorded_ns) @ _WIDTHS)

    if error_ns(mean_ns) <= TOLERANCE * mean_ns:
        return format_ns(mean_ns)

    median_ns, p99_ns = np.interp([0.5, 0.99], shares, ordered_ns)
    sigma = math.log(p99_ns / median_ns) / _P99_SIGMAS if median_ns >= 1 else math.inf
    if sigma < MAX_SIGMA / 2 and error_ns(median_ns * np.exp(sigma * _NORMAL)) <= TOLERANCE * mean_ns:
        return f"lognormal(median={format_ns(median_ns)}, p99={format_ns(p99_ns)})"

    points_ns = np.interp(_CORNERS, shares, ordered_ns)
    kept = fewest_corners(_CORNERS, points_ns, _GRID, recorded_ns, _WIDTHS, TOLERANCE * mean_ns, MAX_POINTS)
    written = [f"{_percentile_name(_PERCENTILES[at])}={format_ns(points_ns[at])}" for at in kept]
    return f"empirical({', '.join(written)})"


def _with_even_top(ordered_ns: Floats) -> Floats:
    """Spread the times above p99.9 evenly about their mean. A line to one far outlier would inflate it."""
    if (top := len(ordered_ns) // 1000) > 1:
        base_ns = ordered_ns[-top - 1]
        ordered_ns[-top:] = base_ns + (ordered_ns[-top:].mean() - base_ns) * np.arange(1, 2 * top, 2) / top
    return ordered_ns


def _percentile_name(percentile: float) -> str:
    return {0.0: "min", 100.0: "max"}.get(percentile, f"p{percentile:g}")


def written_counts(counts: list[int]) -> int | str:
    """The mean is kept exactly, so that a recursion which ended in the traces ends in the scenario."""
    weights = Counter(counts)
    if len(weights) == 1:
        return counts[0]
    if len(weights) > 2 * MAX_COUNT_BINS:
        # Each bin is half as large as the one before, for the tail's sake.
        edges = [round(len(counts) * (1 - 0.5**halvings)) for halvings in range(1, MAX_COUNT_BINS)]
        weights = Counter()
        for part in filter(len, np.split(np.sort(counts), [len(counts) // 4, *edges])):
            below, rounded_up = divmod(int(part.sum()), len(part))
            weights += Counter({below: len(part) - rounded_up, below + 1: rounded_up})
    return f"mixture({', '.join(f'{weights[count]}: {count}' for count in sorted(weights))})"


def written_chance(times: int, out_of: int) -> float:
    """Three digits of the chance and of its opposite. It is rounded down, again for recursion's sake."""
    scale = 10 ** (2 + math.ceil(math.log10(out_of / min(times, out_of - times))))
    return times * scale // out_of / scale
