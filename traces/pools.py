"""From call trees to a tape: orders the calls into pools of like ones, and writes their steps."""

import numpy as np

from tailtwin.model.errors import InputError
from tailtwin.model.tape import RecordedFunction, Tape
from tailtwin.model.units import MAX_NS, US
from tailtwin.traces.calls import MAX_FUNCTIONS
from tailtwin.traces.forest import Forest
from tailtwin.traces.scripting import MOST_STEPS_PER_ACTIVITY, MOST_STEPS_PER_CALL, Scripter
from tailtwin.traces.spans import Column

# A function's calls are cut into pools where these shares of them are slower. Drawn from them all, a slow
# caller would mostly get fast callees: the median would rise, and the tail would shrink.
SLOWER_SHARES = (0.75, 0.5, 0.25, 0.1, 0.03, 0.01)
MIN_POOL = 4

_FUNCTION_BITS = MAX_FUNCTIONS.bit_length()
_DURATION_BITS = 63 - 2 * _FUNCTION_BITS


def record(forest: Forest) -> tuple[Tape, dict[str, Column]]:
    """The tape, and each function's calls in the order of its bodies."""
    calls, requests, names = forest.calls, forest.requests, list(forest.origins)
    order, first_body = _pools(forest)
    body_of = np.empty(len(calls), np.int32)
    body_of[order] = np.arange(len(calls), dtype=np.int32)
    steps = np.empty(
        MOST_STEPS_PER_CALL * len(calls) + MOST_STEPS_PER_ACTIVITY * len(forest.activities), np.int64
    )
    first_step = np.empty(len(calls), np.int32)
    scripter = Scripter(forest, body_of, steps, first_step)
    counts = np.bincount(calls["function"]).tolist()
    entries = np.bincount(calls["function"][requests["first_call"]], minlength=len(names)).tolist()
    functions, first = {}, 0
    for name, count, entry_count in zip(names, counts, entries, strict=True):
        own_ns, path_ns, callees = scripter.write_function(order, first, first + count)
        by_name = {names[callee]: means for callee, means in callees.items()}
        functions[name] = RecordedFunction(count, entry_count, own_ns, path_ns, by_name)
        first += count
    tape = Tape(
        functions=functions,
        period_ns=_period_ns(forest),
        steps=steps[: scripter.step_count],
        first_step=first_step,
        pool=np.arange(len(first_body) - 1, dtype=np.int32).repeat(np.diff(first_body)),
        first_body=first_body,
        arrival_ns=requests["arrival_ns"],
        entry=body_of[requests["first_call"]],
    )
    return tape, dict(zip(names, np.split(order, np.cumsum(counts[:-1], dtype=int)), strict=True))


def _pools(forest: Forest) -> tuple[Column, Column]:
    """The calls by function, kind of request and duration; and where in that order each pool begins."""
    calls, entries = forest.calls, np.sort(forest.requests["first_call"])
    kinds = (calls["function"][entries] + 1).repeat(np.diff(entries, append=len(calls)))
    kinds[entries] = 0  # The calls that begin requests lead their function's.
    keys = calls["function"].astype(np.int64)
    keys <<= _FUNCTION_BITS
    keys |= kinds
    keys <<= _DURATION_BITS
    keys |= calls["duration_ns"].astype(np.float32).view(np.int32) >> (31 - _DURATION_BITS)
    order = keys.argsort(kind="stable").astype(np.int32)
    keys = keys[order]
    keys >>= _DURATION_BITS
    ends = np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys))
    sizes = np.diff(ends, prepend=0)
    cuts, previous = [np.zeros(1, int), ends], np.zeros_like(sizes)
    for share in SLOWER_SHARES[::-1]:
        slower = (sizes * share).round().astype(int)
        is_cut = (slower - previous >= MIN_POOL) & (sizes - slower >= MIN_POOL)
        cuts.append((ends - slower)[is_cut])
        previous = np.where(is_cut, slower, previous)
    return order, np.sort(np.concatenate(cuts)).astype(np.int32)


def _period_ns(forest: Forest) -> int:
    """A loop starts again after the mean gap or, if all arrived at once, after the longest request."""
    count, last_ns = len(forest.requests), int(forest.requests["arrival_ns"][-1])
    if last_ns > MAX_NS // 4:
        raise InputError("the traces run for over three months, which is the limit; import a shorter period")
    if last_ns:
        return max(last_ns + max(1, last_ns // (count - 1)), count)
    return min(max(int(forest.calls["duration_ns"].max()), US, count), MAX_NS // 4)
