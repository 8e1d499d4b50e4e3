"""Steps that a person can read, for the functions of some call trees."""

import math

import numpy as np

from tailtwin.model.tape import Tape
from tailtwin.traces.calls import MAX_LEVELS
from tailtwin.traces.forest import Forest
from tailtwin.traces.spans import Column
from tailtwin.traces.steps import Step, fit_steps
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


def steps_of_all(forest: Forest, tape: Tape, calls_by_function: dict[str, Column]) -> dict[str, list[Step]]:
    """From all calls or, past `MOST_FITTED_CALLS`, from a like share of each function's."""
    share, samples = MOST_FITTED_CALLS / len(forest.calls), {}
    for name, calls in calls_by_function.items():
        origin = forest.origins[name]
        # In a sample, a deep recursion could lose the few calls that end it.
        may_recur = origin.level == MAX_LEVELS or origin.is_named
        least = max(LEAST_FITTED_CALLS, CALLS_PER_CALLEE * len(tape.functions[name].calls))
        size = len(calls) if may_recur else max(least, math.ceil(share * len(calls)))
        samples[name] = np.sort(_evenly(forest, calls, size))
    return _fitted(forest, samples)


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
    return _fitted(forest, samples)


def _evenly(forest: Forest, calls: Column, most: int) -> Column:
    """Those at even ranks of duration."""
    size = min(len(calls), most)
    order = forest.calls["duration_ns"][calls].argsort(kind="stable")
    return calls[order[np.arange(1, 2 * size, 2) * len(calls) // (2 * size)]]


def _fitted(forest: Forest, calls: dict[str, Column]) -> dict[str, list[Step]]:
    return dict(zip(calls, map(fit_steps, timelines(forest, list(calls.values()))), strict=True))
