"""One recorded call of a function, for fitting steps to: how long it took, and what it was doing when."""

from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from tailtwin.traces.forest import Forest, Verb
from tailtwin.traces.spans import Column


class Label(NamedTuple):
    """Activities with one label, in different calls, are taken for the same step."""

    verb: Literal["call", "detach", "wait", "work"]
    name: str  # the callee, or the operation that was waited for


class Activity(NamedTuple):
    start_ns: int
    end_ns: int
    label: Label
    callee_ns: int = 0  # of a call; the rest of the activity is time on the way there and back

    @property
    def own_ns(self) -> int:
        return max(self.end_ns - self.start_ns - self.callee_ns, 0)


class Timeline(NamedTuple):
    """Activities are in order of their starts. The time that they leave is the function's own."""

    start_ns: int
    end_ns: int
    activities: list[Activity]


def timelines(forest: Forest, groups: list[Column]) -> Iterator[list[Timeline]]:
    """Those of each group of calls."""
    functions = list(forest.origins)

    @cache
    def label(verb: int, subject: int) -> Label:
        if verb in (Verb.CALLS, Verb.DETACHES):
            return Label("call" if verb == Verb.CALLS else "detach", functions[subject])
        return Label("wait" if verb == Verb.WAITS else "work", forest.names[subject])

    for rows in groups:
        calls = forest.calls[rows]
        ends = calls["activity_count"].cumsum()
        chosen, topics = forest.activities_of(rows)
        labels = map(label, chosen["verb"].tolist(), topics.tolist())
        is_call = chosen["verb"] <= Verb.DETACHES
        callee_ns = (forest.calls["duration_ns"][chosen["subject"] * is_call] * is_call).tolist()
        activities = list(
            map(Activity, chosen["start_ns"].tolist(), chosen["end_ns"].tolist(), labels, callee_ns)
        )
        yield [
            Timeline(0, duration_ns, activities[end - count : end])
            for (duration_ns, _, count), end in zip(calls.tolist(), ends.tolist(), strict=True)
        ]
