"""Keeps together the times that are slow together.

Each step of a scenario draws on its own. Where a function's steps were slow in the same calls, that would
spread the slowness over all calls: the median would rise and the tail would shrink. Such a function gets
a choice between its faster and its slower calls.
"""

from functools import cache
from itertools import pairwise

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
    times_ns = np.array(steps_ns)
    order = times_ns.sum(axis=0).argsort(kind="stable")
    copies = -(-_MIN_DRAWS // len(order))
    ordered_ns = times_ns[:, order].repeat(copies, axis=1)
    recorded_ns, random = ordered_ns.sum(axis=0), np.random.default_rng(0)

    @cache
    def drawn_ns(first: int, end: int) -> Floats:
        """The totals of some calls, if each step draws its time from any of them."""
        return random.permuted(ordered_ns[:, first * copies : end * copies], axis=1).sum(axis=0)

    def error_of(cuts: list[int]) -> float:
        totals_ns = np.concatenate([drawn_ns(*ends) for ends in pairwise([0, *cuts, len(order)])])
        return float(np.abs(np.sort(totals_ns) - recorded_ns).sum() / recorded_ns.sum())

    candidates = [len(order) - round(share * len(order)) for share in _SLOWER_SHARES]
    cuts: list[int] = []
    error = error_of(cuts)
    while error > MIN_GAIN and len(cuts) + 1 < len(PACES):
        tried = [sorted([*cuts, cut]) for cut in candidates if cut not in cuts]
        least_error, best = min((error_of(more), more) for more in tried)
        if error - least_error < MIN_GAIN:
            break
        error, cuts = least_error, best
    return dict(zip(PACES, np.split(order, cuts), strict=False)) if cuts else {}
