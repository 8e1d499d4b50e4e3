"""Keeps together the times that are slow together.

Each step of a scenario draws on its own. Where a function's steps were slow in the same calls, that would
spread the slowness over all calls: the median would rise and the tail would shrink. Such a function gets
a choice between its faster and its slower calls.
"""

import numpy as np

from tailtwin.traces.amounts import Floats
from tailtwin.traces.spans import Column

PACES = ("faster calls", "slower calls", "the slowest calls")
MIN_CALLS = 20
# A split must bring the function's own time this much closer to the recorded, as a share of its mean.
MIN_GAIN = 0.04
_SLOWER_SHARES = (0.5, 0.25, 0.1, 0.05)
_MIN_DRAWS = 2000


def split_by_pace(steps_ns: list[Floats]) -> dict[str, Column]:
    """The calls of each pace, given each step's time in every call. Empty if one pace will do."""
    if len(steps_ns) < 2 or len(steps_ns[0]) < MIN_CALLS:
        return {}
    times_ns = np.column_stack(steps_ns)
    order = times_ns.sum(axis=1).argsort(kind="stable")
    ordered_ns = times_ns[order]
    candidates = [len(order) - round(share * len(order)) for share in _SLOWER_SHARES]
    cuts: list[int] = []
    error = _error(ordered_ns, cuts)
    while error > MIN_GAIN and len(cuts) + 1 < len(PACES):
        tried = [sorted([*cuts, cut]) for cut in candidates if cut not in cuts]
        least_error, best = min((_error(ordered_ns, more), more) for more in tried)
        if error - least_error < MIN_GAIN:
            break
        error, cuts = least_error, best
    return dict(zip(PACES, np.split(order, cuts), strict=False)) if cuts else {}


def _error(ordered_ns: Floats, cuts: list[int]) -> float:
    """How far the totals move, on average, when each column is shuffled within each group of rows."""
    copies = -(-_MIN_DRAWS // len(ordered_ns))
    repeated_ns = ordered_ns.repeat(copies, axis=0)
    random = np.random.default_rng(0)
    groups = np.split(repeated_ns, [cut * copies for cut in cuts])
    drawn_ns = np.concatenate([random.permuted(group, axis=0).sum(axis=1) for group in groups])
    recorded_ns = repeated_ns.sum(axis=1)
    return float(np.abs(np.sort(drawn_ns) - recorded_ns).mean() / recorded_ns.mean())
