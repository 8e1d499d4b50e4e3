"""How many calls were in flight at once, at most."""

from typing import NamedTuple

import numpy as np

from tailtwin.traces.forest import Forest, Verb
from tailtwin.traces.spans import Column


class Peaks(NamedTuple):
    in_all: int
    by_function: dict[str, int]


def peak_calls(forest: Forest) -> Peaks:
    """A call counts from when it is sent until its caller has the answer."""
    start_ns, length_ns = _times_ns(forest)
    order = np.concatenate([start_ns, start_ns + length_ns]).argsort(kind="stable")
    changes = np.where(order < len(start_ns), np.int8(1), np.int8(-1))
    functions = forest.calls["function"][order % len(start_ns)]
    # Each function's changes add up to 0, so one running sum serves them all.
    in_flight = changes[functions.argsort(kind="stable")].cumsum(dtype=np.int32)
    counts = np.bincount(functions)
    peaks = np.maximum.reduceat(in_flight, counts.cumsum() - counts).tolist()
    return Peaks(int(changes.cumsum(dtype=np.int32).max()), dict(zip(forest.origins, peaks, strict=True)))


def _times_ns(forest: Forest) -> tuple[Column, Column]:
    calls, activities = forest.calls, forest.activities
    is_call = activities["verb"] <= Verb.DETACHES
    sent, callers = activities[is_call], np.arange(len(calls)).repeat(calls["activity_count"])[is_call]
    callees, length_ns = sent["subject"], calls["duration_ns"].copy()
    length_ns[callees] = np.maximum(length_ns[callees], sent["end_ns"] - sent["start_ns"])
    # Each start counts from that of a call above it, which is twice as far up after every round.
    origin = len(calls)
    start_ns, above = np.zeros(origin + 1, np.int64), np.full(origin + 1, origin)
    start_ns[forest.requests["first_call"]] = forest.requests["arrival_ns"]
    start_ns[callees], above[callees] = sent["start_ns"], callers
    while (above != origin).any():
        start_ns, above = start_ns + start_ns[above], above[above]
    return start_ns[:origin], length_ns
