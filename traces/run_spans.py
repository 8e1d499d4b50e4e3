"""The spans of a run, as a tracer in each of its functions would have recorded them.

A call is a client span in its caller around a server span in its callee, so queueing and transport lie
between the two. A wait is a client span alone.
"""

from typing import Any

import numpy as np

from tailtwin.model.recording import ABSENT, STAGES, Leg, Recording
from tailtwin.traces.spans import Column, Kind

SPAN = np.dtype(
    [
        (name, np.int64)
        for name in ("request", "id", "parent", "service", "name", "kind", "start_ns", "end_ns", "failed")
    ]
)
CLIENTS = "clients"  # the service of a request that is several calls


class RunSpans:
    """`spans` are in order of their requests. Their services and names are places in `texts`."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._places = recording, dict[str, int]()
        attempts = recording.attempts
        self._by_id = np.argsort(attempts["id"])
        self._function, self._service = self._codes(recording.functions), self._codes(recording.services)
        self._parts: list[Column] = []
        self._next_id = int(attempts["id"].max(initial=0)) + 1  # A server span has the id of its attempt.
        is_root, parent = self._add_requests()
        self._add_calls(is_root, parent)
        self._add_legs()
        spans = np.concatenate(self._parts)
        self.spans, self.texts = spans[np.argsort(spans["request"], kind="stable")], list(self._places)

    def _add_requests(self) -> tuple[Column, Column]:
        """A request's only call is its root. Gives which attempts are roots, and the parent span of each."""
        requests, attempts = self._recording.requests, self._recording.attempts
        of_request, is_external = (
            np.searchsorted(requests["request"], attempts["request"]),
            attempts["parent"] == 0,
        )
        is_single = np.bincount(of_request[is_external], minlength=len(requests)) == 1
        is_root = is_external & is_single[of_request]
        kinds = [
            f"{kind} request" if kind in self._recording.functions else kind for kind in self._recording.kinds
        ]
        several, root_ids = requests[~is_single], np.zeros(len(requests), int)
        root_ids[~is_single] = self._add(
            several["request"], 0, self._codes([CLIENTS]), self._codes(kinds)[several["kind"]], Kind.SERVER,
            several["due_ns"], several["answered_ns"], several["outcome"],
        )  # fmt: skip
        roots, asked = attempts[is_root], requests[of_request[is_root]]
        self._add_servers(roots, 0, asked["due_ns"], asked["answered_ns"])
        roots, asked = roots[_ran(roots)], asked[_ran(roots)]
        self._add_within(roots, "inbound", Kind.CLIENT, asked["due_ns"], roots["started_ns"])
        self._add_within(roots, "outbound", Kind.CLIENT, roots["finished_ns"], asked["answered_ns"])
        return is_root, np.where(is_external, root_ids[of_request], attempts["parent"])

    def _add_calls(self, is_root: Column, parent: Column) -> None:
        calls = self._recording.attempts[~is_root]
        callers = self._service[self._attempts(calls["parent"])["function"]]
        is_detached = calls["detached"] != 0
        client_ids = self._add(
            calls["request"], parent[~is_root], np.where(calls["parent"], callers, self._codes([CLIENTS])),
            self._function[calls["function"]], np.where(is_detached, Kind.PRODUCER, Kind.CLIENT),
            calls["sent_ns"], np.where(is_detached, calls["sent_ns"], calls["answered_ns"]), calls["outcome"],
        )  # fmt: skip
        ran = _ran(calls)
        self._add_servers(calls[ran], client_ids[ran], calls["started_ns"][ran], calls["finished_ns"][ran])

    def _add_legs(self) -> None:
        """Work is what a span's children leave, so it needs a span only where it may have run beside them."""
        attempts, legs = self._recording.attempts, self._recording.legs
        legs = legs[np.isin(legs["attempt"], attempts["id"][_ran(attempts)])]
        waits = legs[legs["kind"] == Leg.SLEEP]
        self._add_within(
            self._attempts(waits["attempt"]), "wait", Kind.CLIENT, waits["from_ns"], waits["to_ns"]
        )
        runs = legs[legs["kind"] == Leg.RUN]
        work_ns = runs["stages_ns"][:, STAGES.index("work")]
        awaited = attempts[(attempts["parent"] != 0) & (attempts["detached"] == 0)]
        busy_ns = np.bincount(
            self._rows(np.concatenate([waits["attempt"], runs["attempt"], awaited["parent"]])),
            np.concatenate(
                [waits["to_ns"] - waits["from_ns"], work_ns, awaited["answered_ns"] - awaited["sent_ns"]]
            ),
            len(attempts),
        )
        is_beside = (busy_ns > attempts["finished_ns"] - attempts["started_ns"])[self._rows(runs["attempt"])]
        runs, work_ns = runs[is_beside], work_ns[is_beside]
        self._add_within(
            self._attempts(runs["attempt"]), "work", Kind.INTERNAL, runs["to_ns"] - work_ns, runs["to_ns"]
        )

    def _add_servers(self, attempts: Column, parent: Any, start_ns: Column, end_ns: Column) -> None:
        function, kind = attempts["function"], np.where(attempts["detached"], Kind.CONSUMER, Kind.SERVER)
        service, name = self._service[function], self._function[function]
        self._add(attempts["request"], parent, service, name, kind, start_ns, end_ns, attempts["outcome"])
        self._parts[-1]["id"] = attempts["id"]

    def _add_within(self, attempts: Column, name: str, kind: Kind, start_ns: Column, end_ns: Column) -> None:
        kept = start_ns < end_ns
        attempts, service = attempts[kept], self._service[attempts["function"][kept]]
        self._add(
            attempts["request"],
            attempts["id"],
            service,
            self._codes([name]),
            kind,
            start_ns[kept],
            end_ns[kept],
            0,
        )

    def _add(self, request: Column, *columns: Any) -> Column:
        """The columns of `SPAN` but for the ids, which it gives."""
        part = np.empty(len(request), SPAN)
        ids = np.arange(len(part)) + self._next_id
        for name, values in zip(SPAN.names or (), (request, ids, *columns), strict=True):
            part[name] = values
        self._parts.append(part)
        self._next_id += len(part)
        return ids

    def _rows(self, ids: Column) -> Column:
        return self._by_id[np.searchsorted(self._recording.attempts["id"][self._by_id], ids)]

    def _attempts(self, ids: Column) -> Column:
        return self._recording.attempts[self._rows(ids)]

    def _codes(self, texts: Any) -> Column:
        return np.array([self._places.setdefault(text, len(self._places)) for text in texts], int)


def _ran(attempts: Column) -> Column:
    return attempts["started_ns"] != ABSENT
