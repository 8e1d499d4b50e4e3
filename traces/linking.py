"""From records to a forest: every span has one parent or heads a request, whatever the records claim."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from tailtwin.model.units import MAX_NS
from tailtwin.traces.findings import Repair, Repairs
from tailtwin.traces.spans import BLANK, NO_TIME, Column, Flags, Kind, SpanTable, low_64_bits

TOP = -1  # in place of a parent's row


@dataclass(frozen=True)
class Forest:
    """Every span has a usable start and duration."""

    spans: SpanTable
    parent: Column  # a row of `spans`, or TOP
    root_ns: Column  # the recorded duration of each trace that has exactly one root


def link(records: SpanTable, repairs: Repairs) -> Forest:
    spans = _without_copies(_with_whole_trace_ids(records, repairs), repairs)
    parent = _named_parents(spans, repairs)
    _break_cycles(spans, parent, repairs)
    timed = _with_times(spans, parent, repairs)
    root_rows = _gather_tops(timed, parent, repairs)
    root_ns = spans.duration_ns[root_rows]
    return Forest(timed, np.array(parent), root_ns[_is_usable(root_ns)])


def _is_usable(duration_ns: Column) -> Flags:
    return (duration_ns >= 0) & (duration_ns <= MAX_NS)


def _with_whole_trace_ids(spans: SpanTable, repairs: Repairs) -> SpanTable:
    ids = {spans.texts[code]: code for code in np.unique(spans.trace).tolist()}
    longer: defaultdict[int, list[int]] = defaultdict(list)
    for text, code in ids.items():
        if (short := ids.get(low_64_bits(text), code)) != code:
            longer[short].append(code)
    whole = np.arange(len(spans.texts))
    for short, codes in longer.items():
        if len(codes) == 1:
            whole[short] = codes[0]
            repairs[Repair.SHORTENED_TRACE_ID] += 1
    return replace(spans, trace=whole[spans.trace])


def _without_copies(spans: SpanTable, repairs: Repairs) -> SpanTable:
    """The longest record of each span. The longest spans come first, so they win wherever ids clash."""
    order = np.lexsort((spans.start_ns, -spans.duration_ns))
    identity = (spans.trace, spans.span_id, spans.service, spans.operation, spans.kind, spans.start_ns)
    alike = np.lexsort([column[order] for column in identity])
    is_first = np.ones(len(spans), bool)
    is_first[alike[1:]] = np.any([np.diff(column[order[alike]]) != 0 for column in identity], axis=0)
    repairs[Repair.DUPLICATE_SPAN] += int(np.count_nonzero(~is_first))
    return spans.take(order[is_first])


def _named_parents(spans: SpanTable, repairs: Repairs) -> list[int]:
    keys = (spans.trace * len(spans.texts) + spans.span_id).tolist()
    parent_keys = np.where(spans.parent_id == BLANK, TOP, spans.trace * len(spans.texts) + spans.parent_id)
    row_of: dict[int, int] = {}
    namesakes: defaultdict[int, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        if row_of.setdefault(key, row) != row:
            namesakes[key].append(row)

    client_half_of: dict[int, int] = {}
    row_in_service: dict[tuple[int, int], int] = {}
    for key, others in namesakes.items():
        rows = [row_of[key], *others]
        halves = {int(spans.kind[row]): row for row in reversed(rows)}
        is_shared = Kind.CLIENT in halves and Kind.SERVER in halves
        if is_shared:
            row_of[key] = halves[Kind.SERVER]
            client_half_of[halves[Kind.SERVER]] = halves[Kind.CLIENT]
        for row in [row_of[key], *rows]:
            row_in_service.setdefault((key, int(spans.service[row])), row)
        repairs[Repair.SHARED_SPAN_ID] += is_shared
        repairs[Repair.REUSED_SPAN_ID] += len(others) - is_shared

    parent = [
        row_in_service.get((key, service), row_of[key]) if key in namesakes else row_of.get(key, TOP)
        for key, service in zip(parent_keys.tolist(), spans.service.tolist(), strict=True)
    ]
    for server, client in client_half_of.items():
        parent[server] = client
    repairs[Repair.MISSING_PARENT] += int(np.count_nonzero((np.array(parent) == TOP) & (parent_keys != TOP)))
    return parent


def _break_cycles(spans: SpanTable, parent: list[int], repairs: Repairs) -> None:
    """Cut each cycle at a link if it has one, or else above its earliest span."""
    reached_from = [TOP] * len(parent)
    for origin in range(len(parent)):
        row = origin
        while row != TOP and reached_from[row] == TOP:
            reached_from[row] = origin
            row = parent[row]
        if row != TOP and reached_from[row] == origin:
            cycle = [row]
            while parent[cycle[-1]] != row:
                cycle.append(parent[cycle[-1]])
            parent[min(cycle, key=lambda row: (not spans.follows[row], spans.start_ns[row], row))] = TOP
            repairs[Repair.PARENT_CYCLE if len(cycle) > 1 else Repair.OWN_PARENT] += 1


def _with_times(spans: SpanTable, parent: list[int], repairs: Repairs) -> SpanTable:
    """A span with no start or no duration covers its children; with none, it is an instant."""
    no_start, no_duration = spans.start_ns == NO_TIME, ~_is_usable(spans.duration_ns)
    if not (no_start.any() or no_duration.any()):
        return spans
    backwards = no_duration & (spans.duration_ns != NO_TIME)
    repairs[Repair.NO_START] += int(no_start.sum())
    repairs[Repair.NO_DURATION] += int((no_duration & ~backwards).sum())
    repairs[Repair.END_BEFORE_START] += int(backwards.sum())

    start_ns, duration_ns = spans.start_ns.copy(), np.where(no_duration, 0, spans.duration_ns)
    children = children_of(parent)
    downwards = list(children[TOP])
    for row in downwards:
        downwards += children[row]
    latest_ns = start_ns.max()
    for row in downwards:
        if no_start[row]:
            known_ns = [start_ns[child] for child in children[row] if not no_start[child]]
            start_ns[row] = min(known_ns, default=latest_ns if parent[row] == TOP else start_ns[parent[row]])
    for row in reversed(downwards):
        if no_duration[row]:
            ends_ns = [start_ns[child] + duration_ns[child] for child in children[row]]
            duration_ns[row] = min(max([start_ns[row], *ends_ns]) - start_ns[row], MAX_NS)
    return replace(spans, start_ns=start_ns, duration_ns=duration_ns)


def _gather_tops(spans: SpanTable, parent: list[int], repairs: Repairs) -> list[int]:
    """Hang what has lost its parent under the trace's longest root. Returns the roots that are alone."""
    tops_of: defaultdict[int, list[int]] = defaultdict(list)
    for row, (trace, above) in enumerate(zip(spans.trace.tolist(), parent, strict=True)):
        if above == TOP:
            tops_of[trace].append(row)
    end_ns = spans.start_ns + spans.duration_ns
    sole_roots = []
    for tops in tops_of.values():
        root_by_id = {spans.span_id[row]: row for row in reversed(tops) if spans.parent_id[row] == BLANK}
        heads = set(root_by_id.values()) or {tops[0]}
        head = min(heads)
        if len(root_by_id) == 1:
            sole_roots.append(head)
        else:
            repairs[Repair.SEVERAL_ROOTS if root_by_id else Repair.NO_ROOT] += 1
        for row in tops:
            if row not in heads:
                parent[row] = head
                # Nothing says that the head waited for it, unless it lies within the head.
                spans.follows[row] |= spans.start_ns[row] < spans.start_ns[head] or end_ns[row] > end_ns[head]
    return sole_roots


def children_of(parent: list[int]) -> list[list[int]]:
    """The rows under each row. One more list, which TOP indexes, holds the tops."""
    children: list[list[int]] = [[] for _ in range(len(parent) + 1)]
    for row, above in enumerate(parent):
        children[above].append(row)
    return children
