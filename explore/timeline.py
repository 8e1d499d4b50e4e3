"""A Perfetto trace of the slowest requests, and of what the threads and cores did meanwhile."""

import heapq
import os
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tailtwin.model.critical_path import by_latency, critical_path
from tailtwin.model.files import write_whole
from tailtwin.model.recording import OUTCOMES, ROLES, STAGES, Leg, Recording, Rows
from tailtwin.model.units import US, format_ns

SLOWEST = 10
MOST_CALLS = 10_000  # of them all; there are fewer requests if they are that large
MOST_SPANS = 200_000  # of threads, and as many of cores

Window = tuple[int, int]


class Span(NamedTuple):
    group: str
    track: str
    name: str
    from_ns: int
    to_ns: int
    details: dict[str, Any]


def slowest_windows(recording: Recording) -> list[Window]:
    """The stretches in which any of the slowest requests was under way, in order."""
    windows: list[Window] = []
    for from_ns, to_ns in sorted(_slowest(recording)[["due_ns", "answered_ns"]].tolist()):
        if windows and from_ns <= windows[-1][1]:
            from_ns, to_ns = windows[-1][0], max(to_ns, windows.pop()[1])
        windows.append((from_ns, to_ns))
    return windows


def write_timeline(recording: Recording, path: str | os.PathLike[str]) -> None:
    """Perfetto's own format or, if the name ends in .json, the Chrome format that it also opens."""
    spans = [*_requests(recording), *_machines(recording)]
    write_whole(path, _as_json(spans) if Path(path).suffix.lower() == ".json" else _as_protobuf(spans))


def _slowest(recording: Recording) -> Rows:
    numbers = by_latency(recording)[: -SLOWEST - 1 : -1]
    calls = np.cumsum([len(recording.attempts_of(number)) for number in numbers])
    numbers = numbers[: max(1, np.count_nonzero(calls <= MOST_CALLS))]
    return recording.requests[np.searchsorted(recording.requests["request"], numbers)]


def _requests(recording: Recording) -> Iterator[Span]:
    for rank, (request, kind, _, due_ns, answered_ns) in enumerate(_slowest(recording).tolist(), start=1):
        group = (
            f"Slowest {rank}: {recording.kinds[kind]}, request {request}, {format_ns(answered_ns - due_ns)}"
        )
        attempts = recording.attempts_of(request)
        names = {
            attempt: recording.functions[index] for attempt, index in attempts[["id", "function"]].tolist()
        }
        for piece in reversed(critical_path(recording, request)):
            # A leg's stages are known by their amounts, not their order.
            sums, length_ns = [0, *accumulate(piece.weights or [])], piece.to_ns - piece.from_ns
            edges = [piece.from_ns + round(so_far / sums[-1] * length_ns) for so_far in sums]
            for stage, from_ns, to_ns in zip(STAGES, edges, edges[1:], strict=False):
                if to_ns > from_ns:
                    yield Span(group, "critical path", f"{names[piece.attempt]}: {stage}", from_ns, to_ns, {})
        yield from _in_lanes(_call(group, names[attempt["id"]], attempt) for attempt in attempts)


def _call(group: str, name: str, attempt: Any) -> Span:
    details = {
        "node": int(attempt["node"]),
        "retry": int(attempt["retry"]),
        "outcome": OUTCOMES[attempt["outcome"]],
    }
    return Span(group, "calls", name, int(attempt["sent_ns"]), int(attempt["answered_ns"]), details)


def _machines(recording: Recording) -> Iterator[Span]:
    windows = slowest_windows(recording)
    runs = _within(recording.legs, windows, recording.legs["kind"] == Leg.RUN)
    attempts = recording.attempts[np.isin(recording.attempts["id"], runs["attempt"])]
    places = {attempt: place for attempt, *place in attempts[["id", "node", "thread", "function"]].tolist()}
    services = {(node, thread): recording.services[function] for node, thread, function in places.values()}
    slices = _within(recording.slices, windows)
    on_threads, on_cores = [], []
    for request, attempt, from_ns, to_ns in runs[["request", "attempt", "from_ns", "to_ns"]].tolist():
        if attempt in places:
            node, thread, function = places[attempt]
            track, name = f"{services[node, thread]} {thread}", recording.functions[function]
            on_threads.append(
                Span(f"{_node_name(node)}: threads", track, name, from_ns, to_ns, {"request": request})
            )
            if not len(
                slices
            ):  # The ideal platform's cores are not told apart, so each job takes a free one.
                on_cores.append(on_threads[-1]._replace(group=f"{_node_name(node)}: cores", track="running"))
    for _, node, core, thread, role, from_ns, to_ns in slices.tolist():
        is_worker = ROLES[role] == "worker"
        name = f"{services.get((node, thread), 'worker') if is_worker else ROLES[role]} {thread}"
        on_cores.append(Span(f"{_node_name(node)}: cores", f"core {core}", name, from_ns, to_ns, {}))
        if not is_worker:
            on_threads.append(
                Span(f"{_node_name(node)}: threads", name, "running", from_ns, to_ns, {"core": core})
            )
    return _in_lanes(on_cores + on_threads)


def _node_name(node: int) -> str:
    return "Gateway" if node < 0 else f"Node {node}"


def _within(rows: Rows, windows: list[Window], among: Rows | bool = True) -> Rows:
    overlaps = np.zeros(len(rows), bool)
    for from_ns, to_ns in windows:
        overlaps |= (rows["to_ns"] > from_ns) & (rows["from_ns"] < to_ns)
    return rows[np.flatnonzero(among & overlaps & (rows["to_ns"] > rows["from_ns"]))[:MOST_SPANS]]


def _in_lanes(spans: Iterable[Span]) -> Iterator[Span]:
    """Spans of one track must not overlap, so any that would goes to a further track."""
    lanes: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for span in sorted(spans, key=lambda span: (span.group, span.track, span.from_ns, -span.to_ns)):
        ends = lanes.setdefault((span.group, span.track), [])
        lane = heapq.heappop(ends)[1] if ends and ends[0][0] <= span.from_ns else len(ends)
        heapq.heappush(ends, (span.to_ns, lane))
        yield span._replace(track=f"{span.track} ({lane + 1})") if lane else span


def _numbered(spans: list[Span]) -> tuple[dict[str, int], dict[tuple[str, str], int]]:
    groups = {group: number for number, group in enumerate(dict.fromkeys(span.group for span in spans), 1)}
    tracks = dict.fromkeys((span.group, span.track) for span in spans)
    return groups, {track: number for number, track in enumerate(tracks, len(groups) + 1)}


def _as_json(spans: list[Span]) -> bytes:
    groups, tracks = _numbered(spans)
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": number, "args": {"name": group}}
        for group, number in groups.items()
    ]
    events += [
        {"ph": "M", "name": "thread_name", "pid": groups[group], "tid": number, "args": {"name": track}}
        for (group, track), number in tracks.items()
    ]
    for group, track, name, from_ns, to_ns, details in spans:
        place = {"pid": groups[group], "tid": tracks[group, track]}
        events.append(
            {
                "ph": "X",
                "name": name,
                **place,
                "ts": from_ns / US,
                "dur": (to_ns - from_ns) / US,
                "args": details,
            }
        )
    return msgspec.json.encode({"traceEvents": events, "displayTimeUnit": "ns"})


def _as_protobuf(spans: list[Span]) -> bytes:
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackDescriptor, TrackEvent

    trace = Trace()
    groups, tracks = _numbered(spans)

    def describe(number: int, name: str, **more: Any) -> None:
        descriptor = {"uuid": number, "name": name, "sibling_order_rank": number, **more}
        trace.packet.add(track_descriptor=descriptor | {"child_ordering": TrackDescriptor.EXPLICIT})

    root = len(groups) + len(tracks) + 1
    describe(root, "tailtwin")
    for group, number in groups.items():
        describe(number, group, parent_uuid=root)
    for (group, track), number in tracks.items():
        describe(number, track, parent_uuid=groups[group])
    for group, track, name, from_ns, to_ns, details in spans:
        notes = [{"name": key, "string_value": str(value)} for key, value in details.items()]
        begin: dict[str, Any] = {
            "type": TrackEvent.TYPE_SLICE_BEGIN,
            "name": name,
            "debug_annotations": notes,
        }
        end: dict[str, Any] = {"type": TrackEvent.TYPE_SLICE_END}
        for time_ns, event in ((from_ns, begin), (to_ns, end)):
            event["track_uuid"] = tracks[group, track]
            trace.packet.add(timestamp=time_ns, track_event=event, trusted_packet_sequence_id=1)
    return trace.SerializeToString()
