"""Gives the activities of many calls keys that line them up, and folds those that repeat into loops."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby
from typing import NamedTuple

from tailtwin.traces.timeline import Activity, Label, Timeline

MAX_UNROLLED = 3  # a step that a call takes more often than this is a loop
RARE_SHARE = 0.02  # labels in fewer of the calls than this share one step, which chooses among them
_RARE = Label("call", "")


class Key(NamedTuple):
    label: Label
    is_loop: bool
    occurrence: int


class Loop(NamedTuple):
    start_ns: int
    end_ns: int
    rounds: list[list[Activity]]


Item = Activity | Loop


class Sample(NamedTuple):
    """A timeline whose items have keys."""

    start_ns: int
    end_ns: int
    items: dict[Key, Item]


def fold(timelines: list[Timeline]) -> list[Sample]:
    labels = [[activity.label for activity in timeline.activities] for timeline in timelines]
    presence = Counter(chain.from_iterable(map(set, labels)))
    common = {
        label: label if count >= RARE_SHARE * len(timelines) else _RARE for label, count in presence.items()
    }
    tallies = [Counter(map(common.__getitem__, own)) for own in labels if len(own) > MAX_UNROLLED]
    looping = {label for tally in tallies for label, count in tally.items() if count > MAX_UNROLLED}
    return [_sample(timeline, common, looping) for timeline in timelines]


def _sample(timeline: Timeline, common: dict[Label, Label], looping: set[Label]) -> Sample:
    items: dict[Key, Item] = {}
    occurrences: dict[Label, int] = {}

    def add(label: Label, item: Item) -> None:
        occurrences[label] = occurrences.get(label, 0) + 1
        items[Key(label, label in looping, occurrences[label])] = item

    for is_loop, run in groupby(timeline.activities, lambda activity: common[activity.label] in looping):
        if is_loop:
            for part in _interleaved_parts(list(run), common):
                add(min(common[activity.label] for activity in part), _loop(part, common))
        else:
            for activity in run:
                add(common[activity.label], activity)
    return Sample(timeline.start_ns, timeline.end_ns, items)


def _interleaved_parts(run: list[Activity], common: dict[Label, Label]) -> Iterator[list[Activity]]:
    """`a b a b c c` as `a b a b` and `c c`."""
    last_place = {common[activity.label]: place for place, activity in enumerate(run)}
    first = reach = 0
    for place, activity in enumerate(run):
        reach = max(reach, last_place[common[activity.label]])
        if place == reach:
            yield run[first : place + 1]
            first = place + 1


def _loop(activities: list[Activity], common: dict[Label, Label]) -> Loop:
    """A round ends where a label comes up again."""
    rounds: list[dict[Label, Activity]] = [{}]
    for activity in activities:
        if common[activity.label] in rounds[-1]:
            rounds.append({})
        rounds[-1][common[activity.label]] = activity
    end_ns = max(activity.end_ns for activity in activities)
    return Loop(activities[0].start_ns, end_ns, [list(round_.values()) for round_ in rounds])
