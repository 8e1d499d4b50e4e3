"""The call trees of all the traces: their requests, their calls, and what each call did when."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from tailtwin.model.units import SECOND
from tailtwin.traces.calls import CallWriter
from tailtwin.traces.findings import Repair, Repairs
from tailtwin.traces.grouping import Groups
from tailtwin.traces.naming import Origin, by_name, without_ids
from tailtwin.traces.spans import NO_TIME, Column, Kind, SpanTable
from tailtwin.traces.texts import Texts
from tailtwin.traces.tree import Tree

# As `activity.pxd` and `calls.pxd`.
Verb = IntEnum("Verb", "CALLS DETACHES WAITS WORKS", start=0)
ACTIVITY = np.dtype([("start_ns", np.int64), ("end_ns", np.int64), ("verb", np.int32), ("subject", np.int32)])
CALL = np.dtype([("duration_ns", np.int64), ("function", np.int32), ("activity_count", np.int32)])
REQUEST = np.dtype(
    [
        ("arrival_ns", np.int64),
        ("recorded_ns", np.int64),
        ("trace", np.int32),
        ("first_call", np.int32),
        ("is_rooted", np.int64),
    ]
)
MAX_PAUSE_NS = 3600 * SECOND  # between one request and the next
_SPANS_AT_A_TIME = 2**18  # between chances for Ctrl-C
_KIND_OF_ENDING = {"_client": Kind.CLIENT, "_server": Kind.SERVER}


@dataclass(frozen=True)
class Forest:
    calls: Column  # those of a request lie together, callers first
    activities: Column  # call after call
    requests: Column  # by arrival, which counts from the first
    origins: dict[str, Origin]  # of the functions, by name, in the order of their numbers
    names: Texts
    trace_ids: Texts

    @cached_property
    def first_activity(self) -> Column:
        """By call, and where the last one's end."""
        return np.cumsum(
            np.concatenate([np.zeros(1, np.int32), self.calls["activity_count"]]), dtype=np.int32
        )

    def activities_of(self, calls: Column) -> tuple[Column, Column]:
        """Theirs, call after call, and the name or the called function that each is about."""
        counts = self.calls["activity_count"][calls]
        ends = counts.cumsum()
        activities = self.activities[
            np.arange(ends[-1]) + (self.first_activity[calls + 1] - ends).repeat(counts)
        ]
        is_call, subjects = activities["verb"] <= Verb.DETACHES, activities["subject"]
        return activities, np.where(is_call, self.calls["function"][subjects * is_call], subjects)


def grow_forest(table: SpanTable, groups: Groups, repairs: Repairs) -> Forest:
    tree = Tree(table, groups.most_rows)
    # A client span that nobody waits for is two activities: it is sent off, and then it waits.
    arrays = np.empty(len(table), CALL), np.empty(2 * len(table), ACTIVITY), np.empty(len(table), REQUEST)
    writer = CallWriter(tree, groups.most_rows, *_read_operations(table), arrays)
    cuts = np.searchsorted(groups.bounds, range(0, len(table), _SPANS_AT_A_TIME)).tolist()
    for first, last in zip(cuts, [*cuts[1:], len(groups.bounds)], strict=True):
        writer.write(groups.rows, groups.bounds[first : last + 1])
    repairs.update(tree.counted_repairs())
    origins = [
        Origin(table.names[service], table.names[operation], level, is_named)
        for service, operation, level, is_named in writer.origins
    ]
    return Forest(
        calls=arrays[0][: writer.call_count],
        activities=arrays[1][: writer.activity_count],
        requests=_by_arrival(arrays[2][: writer.request_count], repairs),
        origins=by_name(origins),
        names=table.names,
        trace_ids=table.trace_ids,
    )


def _read_operations(table: SpanTable) -> tuple[Column, Column]:
    """By name: the name with no ids in it, and the kind of span that it implies, as `get_client` does."""
    names = table.names
    general, kinds = np.arange(len(names), dtype=np.int32), np.zeros(len(names), np.uint8)
    is_operation = np.zeros(len(names), bool)
    is_operation[table.operation] = True
    for code in np.flatnonzero(is_operation).tolist():
        name = names[code]
        general[code] = names.code_of(without_ids(name))
        kinds[code] = _KIND_OF_ENDING.get(name[-len("_client") :], Kind.NONE)
    return general, kinds


def _by_arrival(requests: Column, repairs: Repairs) -> Column:
    """One with no time at all comes first. Captures from different days are laid nearly end to end."""
    order = np.argsort(requests["arrival_ns"], kind="stable")
    for name in REQUEST.names or ():  # A column at a time takes less memory.
        requests[name] = requests[name][order]
    arrival_ns = requests["arrival_ns"]
    gaps_ns = np.diff(arrival_ns)
    gaps_ns[arrival_ns[:-1] == NO_TIME] = 0
    repairs[Repair.LONG_PAUSE] += int((gaps_ns > MAX_PAUSE_NS).sum())
    arrival_ns[0], arrival_ns[1:] = 0, gaps_ns.clip(0, MAX_PAUSE_NS, out=gaps_ns).cumsum(out=gaps_ns)
    return requests
