"""Steps that a person can read, for the functions of some call trees."""

import numpy as np

from tailtwin.model.tape import Tape
from tailtwin.traces.forest import Forest
from tailtwin.traces.spans import Column
from tailtwin.traces.steps import Step, fit_steps
from tailtwin.traces.timeline import timelines

# Beside a tape, steps are there to be read and edited, and a sample serves for that.
SAMPLE_CALLS = 100
MAX_FUNCTIONS_WITH_STEPS = 200
MAX_CALLEES = 32  # of one of them; the steps of more could not be read
MAX_CALLEES_IN_ALL = 400


def steps_of_all(forest: Forest) -> dict[str, list[Step]]:
    functions = forest.calls["function"]
    groups = np.split(functions.argsort(kind="stable"), np.bincount(functions).cumsum()[:-1])
    return _fitted(forest, dict(zip(forest.origins, groups, strict=True)))


def steps_of_busiest(
    forest: Forest, tape: Tape, calls_by_function: dict[str, Column]
) -> dict[str, list[Step]]:
    """From calls at even ranks of duration."""
    busiest = sorted(calls_by_function, key=lambda name: -len(calls_by_function[name]))
    samples, callees_left = {}, MAX_CALLEES_IN_ALL
    for name in busiest[:MAX_FUNCTIONS_WITH_STEPS]:
        if (callees := len(tape.functions[name].calls)) > min(MAX_CALLEES, callees_left):
            continue
        calls, callees_left = calls_by_function[name], callees_left - callees
        size = min(len(calls), SAMPLE_CALLS)
        order = forest.calls["duration_ns"][calls].argsort(kind="stable")
        samples[name] = calls[order[np.arange(1, 2 * size, 2) * len(calls) // (2 * size)]]
    return _fitted(forest, samples)


def _fitted(forest: Forest, calls: dict[str, Column]) -> dict[str, list[Step]]:
    return dict(zip(calls, map(fit_steps, timelines(forest, list(calls.values()))), strict=True))
