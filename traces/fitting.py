"""Steps that a person can read, for the functions of some call trees."""

import math
from collections import defaultdict

import numpy as np

from tailtwin.model.tape import Tape
from tailtwin.traces.calls import MAX_LEVELS
from tailtwin.traces.forest import Forest, Verb
from tailtwin.traces.spans import Column
from tailtwin.traces.steps import Step, fit_steps, one_of
from tailtwin.traces.timeline import timelines

# Beside a tape, steps are there to be read and edited, and a sample serves for that.
SAMPLE_CALLS = 100
MAX_FUNCTIONS_WITH_STEPS = 200
MAX_CALLEES = 32  # of one of them; the steps of more could not be read
MAX_CALLEES_IN_ALL = 400
# With no tape, steps are all there is.
MOST_FITTED_CALLS = 100_000
LEAST_FITTED_CALLS = 100  # of a function, if it has them; more, if it has many callees
CALLS_PER_CALLEE = 5
LEAST_SAMPLED = 3  # A step that a sample would hold fewer of than this is rare.


def steps_of_all(forest: Forest, tape: Tape, calls_by_function: dict[str, Column]) -> dict[str, list[Step]]:
    """From all calls or, past `MOST_FITTED_CALLS`, from a like share of each function's."""
    share, parts = MOST_FITTED_CALLS / len(forest.calls), []
    for name, calls in calls_by_function.items():
        origin = forest.origins[name]
        # In a sample, a deep recursion could lose the few calls that end it.
        may_recur = origin.level == MAX_LEVELS or origin.is_named
        least = max(LEAST_FITTED_CALLS, CALLS_PER_CALLEE * len(tape.functions[name].calls))
        size = len(calls) if may_recur else max(least, math.ceil(share * len(calls)))
        parts += [(name, weight, rows) for weight, rows in _samples(forest, np.sort(calls), size) if weight]
    options = defaultdict(list)
    for (name, weight, _), own in zip(parts, timelines(forest, [rows for *_, rows in parts]), strict=True):
        options[name].append({"weight": weight, "steps": fit_steps(own)})
    return {name: one_of(own) for name, own in options.items()}


def _samples(forest: Forest, calls: Column, size: int) -> list[tuple[int, Column]]:
    """A sample of the usual calls, and all that take a rare step; each with how many it stands for."""
    if size >= len(calls):
        return [(len(calls), calls)]
    activities, topics = forest.activities_of(calls)
    labels = topics.astype(np.int64) * len(Verb) + activities["verb"]
    _, steps, counts = np.unique(labels, return_inverse=True, return_counts=True)
    takers = calls.repeat(forest.calls["activity_count"][calls])
    rare = takers[counts[steps] * size < LEAST_SAMPLED * len(calls)]
    sample = np.sort(_evenly(forest, calls[~np.isin(calls, rare)], size))
    is_usual = ~np.isin(takers, rare)
    missed = takers[is_usual & ~np.isin(steps, steps[np.isin(takers, sample)])]
    apart = np.union1d(rare, missed)
    return [(len(calls) - len(apart), sample), (len(apart), apart)]


def steps_of_busiest(
    forest: Forest, tape: Tape, calls_by_function: dict[str, Column]
) -> dict[str, list[Step]]:
    busiest = sorted(calls_by_function, key=lambda name: -len(calls_by_function[name]))
    samples, callees_left = {}, MAX_CALLEES_IN_ALL
    for name in busiest[:MAX_FUNCTIONS_WITH_STEPS]:
        if (callees := len(tape.functions[name].calls)) > min(MAX_CALLEES, callees_left):
            continue
        samples[name] = _evenly(forest, calls_by_function[name], SAMPLE_CALLS)
        callees_left -= callees
    return dict(zip(samples, map(fit_steps, timelines(forest, list(samples.values()))), strict=True))


def _evenly(forest: Forest, calls: Column, most: int) -> Column:
    """Those at even ranks of duration."""
    size = min(len(calls), most)
    order = forest.calls["duration_ns"][calls].argsort(kind="stable")
    return calls[order[np.arange(1, 2 * size, 2) * len(calls) // (2 * size)]]
