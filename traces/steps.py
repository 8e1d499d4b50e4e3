"""From the recorded calls of a function to its steps.

Steps are the tables of a scenario, and may have a `NOTE`. Until the end, times are arrays of samples.
"""

from collections import defaultdict
from itertools import chain
from typing import Any, Literal

import numpy as np

from tailtwin.traces.amounts import Floats, written_chance, written_counts, written_times
from tailtwin.traces.folding import Item, Key, Loop, Sample, fold
from tailtwin.traces.ordering import Block, idle_before_ns, nearly_end_ns
from tailtwin.traces.paces import split_by_pace
from tailtwin.traces.spans import Column
from tailtwin.traces.timeline import Activity, Label, Timeline
from tailtwin.traces.writing import NOTE

Step = dict[str, Any]
# What the time between activities is. Beside another branch it is a wait: as work, the gaps of all the
# branches would queue for the call's one thread.
Gaps = Literal["work", "wait"]

MAX_SHAPES = 4
COMMON_SHARE = 0.1
MAX_ROUNDS_APART = 16


def fit_steps(timelines: list[Timeline]) -> list[Step]:
    return _written(_fit(timelines, "work"))


def _written(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _written(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_written, value))
    return written_times(value) if isinstance(value, np.ndarray) else value


def _fit(timelines: list[Timeline], gaps: Gaps) -> list[Step]:
    return one_of([option for shape in _shapes(fold(timelines)) for option in _options(shape, gaps)])


def one_of(options: list[Step]) -> list[Step]:
    if len(options) == 1:
        return options[0]["steps"]
    return [{"choice": [{key: value for key, value in option.items() if value} for option in options]}]


def _shapes(samples: list[Sample]) -> list[list[Sample]]:
    """Calls that took the same steps. Related uncommon shapes go together, and their steps get chances."""
    by_keys: defaultdict[frozenset[Key], list[Sample]] = defaultdict(list)
    for sample in samples:
        by_keys[frozenset(sample.items)].append(sample)
    if len(frozenset.union(*by_keys) - frozenset.intersection(*by_keys)) <= 1:
        return [samples]
    shapes = sorted(by_keys.values(), key=len, reverse=True)
    if len(shapes) <= MAX_SHAPES:
        return shapes
    common = [shape for shape in shapes[: MAX_SHAPES - 1] if len(shape) >= COMMON_SHARE * len(samples)]
    return [*common, *_unrelated(shapes[len(common) :])]


def _unrelated(shapes: list[list[Sample]]) -> list[list[Sample]]:
    """Parts with no optional step in common, as a gateway's routes. With chances a call could take two."""
    always = frozenset.intersection(*[frozenset(shape[0].items) for shape in shapes])
    parts: dict[frozenset[Key], list[Sample]] = {}
    for shape in shapes:
        keys = frozenset(shape[0].items) - always
        related = [other for other in parts if other & keys]
        samples = parts.pop(related[0]) if related else []
        samples += chain(*map(parts.pop, related[1:]), shape)
        parts[keys.union(*related)] = samples
    return list(parts.values()) if sum(map(bool, parts)) > 1 else [list(chain(*shapes))]


def _options(samples: list[Sample], gaps: Gaps) -> list[Step]:
    """The options of a `choice` that stand for calls of one shape; most often, just one."""
    start_ns = np.array([sample.start_ns for sample in samples], float)
    end_ns = np.array([sample.end_ns for sample in samples], float)
    if not any(sample.items for sample in samples):
        return [{"weight": len(samples), "steps": _timed(gaps, end_ns - start_ns)}]
    block = Block.of(samples)
    tail_ns = end_ns - np.fmax(block.last_end_ns, start_ns)

    def steps_of(rows: Column) -> list[Step]:
        return _sequence(block.narrowed(rows), start_ns[rows], gaps) + _timed(gaps, tail_ns[rows])

    steps = steps_of(np.arange(len(samples)))
    always = [step for step in steps if "chance" not in step]
    own_ns = [step[verb] for step in always for verb in ("work", "wait") if verb in step]
    paces = split_by_pace(own_ns + [times_ns for column in block.items for times_ns in _rounds_ns(column)])
    options = [{"weight": len(rows), "steps": steps_of(rows), NOTE: pace} for pace, rows in paces.items()]
    return options or [{"weight": len(samples), "steps": steps}]


def _rounds_ns(column: list[Item | None]) -> list[Floats]:
    """If it is a loop, the own time of each round in every call. The latest rounds count as one."""
    times_ns = np.zeros((MAX_ROUNDS_APART, len(column)))
    for row, item in enumerate(column):
        for number, activities in enumerate(item.rounds if isinstance(item, Loop) else ()):
            times_ns[min(number, MAX_ROUNDS_APART - 1), row] += sum(one.own_ns for one in activities)
    return list(times_ns[times_ns.any(axis=1)])


def _sequence(block: Block, origin_ns: Floats, gaps: Gaps) -> list[Step]:
    """Each stage of `block`, with the gap that leads up to it."""
    stages = block.stages()
    start_ns = np.column_stack([stage.first_start_ns for stage in stages])
    idle_ns = idle_before_ns(start_ns, np.column_stack([stage.last_end_ns for stage in stages]), origin_ns)
    steps: list[Step] = []
    for stage, gap_ns in zip(stages, idle_ns.T, strict=True):
        if len(rows := np.flatnonzero(~np.isnan(gap_ns))):
            taken = _timed(gaps, gap_ns[rows]) + _stage(stage.narrowed(rows), gaps)
            steps += _sometimes(_waits_joined(taken), len(rows), len(gap_ns))
    return steps


def _stage(stage: Block, gaps: Gaps) -> list[Step]:
    if len(stage) == 1:
        return _item(stage.chosen_items, gaps)
    fork_ns = stage.first_start_ns
    branches = [steps for branch in stage.branches() if (steps := _sequence(branch, fork_ns, "wait"))]
    return [{"parallel": [_short(branch) for branch in branches]}] if branches else []


def _short(branch: list[Step]) -> str | list[Step]:
    return branch[0]["call"] if len(branch) == 1 and branch[0].keys() == {"call"} else branch


def _item(items: list[Item], gaps: Gaps) -> list[Step]:
    if loops := [item for item in items if isinstance(item, Loop)]:
        return _repeat(loops, gaps)
    by_label: defaultdict[Label, list[Activity]] = defaultdict(list)
    for item in items:
        assert isinstance(item, Activity)
        by_label[item.label].append(item)
    return one_of([{"weight": len(alike), "steps": _activity(alike)} for alike in by_label.values()])


def _activity(alike: list[Activity]) -> list[Step]:
    verb, name = alike[0].label
    if verb == "detach":
        return [{"call": name, "detach": True}]
    own_ns = np.array([activity.own_ns for activity in alike], float)
    if verb == "call":
        return [*_timed("wait", own_ns, "network"), {"call": name}]
    return _timed(verb, own_ns, name)


def _repeat(loops: list[Loop], gaps: Gaps) -> list[Step]:
    ends_ns = [[max(activity.end_ns for activity in round_) for round_ in loop.rounds] for loop in loops]
    starts_ns = np.array([round_[0].start_ns for loop in loops for round_ in loop.rounds], float)
    overlaps = nearly_end_ns(starts_ns, np.fromiter(chain(*ends_ns), float))[:-1] > starts_ns[1:]
    overlaps = np.delete(overlaps, np.cumsum(list(map(len, ends_ns)))[:-1] - 1)  # from one loop to the next
    together = 2 * overlaps.sum() > len(overlaps)
    rounds = []
    for loop, round_ends_ns in zip(loops, ends_ns, strict=True):
        origin_ns = loop.start_ns
        for activities, end_ns in zip(loop.rounds, round_ends_ns, strict=True):
            rounds.append(Timeline(min(origin_ns, activities[0].start_ns), end_ns, activities))
            origin_ns = origin_ns if together else max(origin_ns, end_ns)
    body = _fit(rounds, "wait" if together else gaps)
    counts = written_counts([len(loop.rounds) for loop in loops])
    return [{"repeat": counts, **({"together": True} if together else {}), "steps": body}] if body else []


def _timed(verb: Gaps, times_ns: Floats, note: str = "") -> list[Step]:
    times_ns = np.maximum(times_ns, 0)
    return [{verb: times_ns, NOTE: note}] if times_ns.any() else []


def _waits_joined(steps: list[Step]) -> list[Step]:
    """A gap that is a wait and the wait after it, as one step."""
    if len(steps) > 1 and "wait" in steps[0] and "wait" in steps[1]:
        note = f"delay, then {steps[1][NOTE]}"
        return _timed("wait", steps[0]["wait"] + steps[1]["wait"], note) + steps[2:]
    return steps


def _sometimes(steps: list[Step], times: int, out_of: int) -> list[Step]:
    if times == out_of or not steps:
        return steps
    step = steps[0] if len(steps) == 1 else {"repeat": 1, "steps": steps}
    return [{"chance": written_chance(times, out_of), **step}]
