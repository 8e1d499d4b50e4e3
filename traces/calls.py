"""From a forest of spans to the recorded calls of each function, with its inner spans inlined."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from tailtwin.traces.findings import Repair, Repairs
from tailtwin.traces.linking import TOP, Forest, children_of
from tailtwin.traces.naming import FunctionNames, Origin, without_ids
from tailtwin.traces.roles import assign_roles
from tailtwin.traces.timeline import Activity, Client, Label, Pieces, Timeline

# The first levels of a recursion are functions of their own, which keeps a fixed depth from becoming a
# random one. Deeper calls share the last.
MAX_LEVELS = 4


@dataclass(frozen=True)
class Recording:
    calls: dict[str, list[Timeline]]  # by function, callers first
    origins: dict[str, Origin]
    mix: Counter[str]  # how many requests began at each function
    arrivals_ns: list[int]  # in order


def record_calls(forest: Forest, repairs: Repairs) -> Recording:
    return _Walk(forest, repairs).record()


class _Walk:
    """Keeps its own stacks, as a trace may be deeper than Python's."""

    def __init__(self, forest: Forest, repairs: Repairs) -> None:
        spans, roles = forest.spans, assign_roles(forest, repairs)
        self.repairs = repairs
        self.children = children_of(forest.parent.tolist())
        self.start_ns = spans.start_ns
        self.duration_ns: list[int] = spans.duration_ns.tolist()
        self.offset_ns: list[int] = roles.offset_ns.tolist()
        self.is_entry: list[bool] = roles.is_entry.tolist()
        self.is_client: list[bool] = roles.is_client.tolist()
        self.is_detached: list[bool] = roles.is_detached.tolist()
        self.service = [spans.texts[code] for code in spans.service.tolist()]
        general = {code: without_ids(spans.texts[code]) for code in np.unique(spans.operation).tolist()}
        self.operation = [general[code] for code in spans.operation.tolist()]
        changed = [code for code, text in general.items() if text != spans.texts[code]]
        repairs[Repair.ID_IN_OPERATION] += int(np.isin(spans.operation, changed).sum())
        self.names = FunctionNames()
        self.open_calls: Counter[tuple[str, str]] = Counter()  # on the path from the request's root

    def record(self) -> Recording:
        tops = sorted(self.children[TOP], key=self.start_ns.item)
        mix = Counter(map(self._function, tops))
        calls: defaultdict[str, list[Timeline]] = defaultdict(list)
        pending = [(row, self._function(row)) for row in reversed(tops)]
        while pending:
            row, function = pending.pop()
            self.open_calls[self.service[row], self.operation[row]] += 1 if function else -1
            if function:
                pending.append((row, ""))  # comes back up once the callees are done
                timeline, callees = self._inline(row)
                calls[function].append(timeline)
                pending += reversed(callees)
        origins = {name: origin for origin, name in self.names.items()}
        return Recording(dict(calls), origins, mix, self.start_ns[tops].tolist())

    def _function(self, row: int) -> str:
        service, operation = self.service[row], self.operation[row]
        return self.names[
            Origin(service, operation, min(self.open_calls[service, operation] + 1, MAX_LEVELS))
        ]

    def _inline(self, entry: int) -> tuple[Timeline, list[tuple[int, str]]]:
        """The timeline of the call that begins at `entry`, and the row and function of each callee."""
        pieces = Pieces(self.duration_ns[entry])
        callees = []
        pending: list[tuple[int, int, Client | None]] = [(entry, 0, None)]
        while pending:
            row, start_ns, client = pending.pop()
            limit_ns = client.wait.end_ns if client else pieces.duration_ns
            start_ns, end_ns = min(start_ns, limit_ns), min(start_ns + self.duration_ns[row], limit_ns)
            if row != entry and self.is_entry[row]:
                callee = self._function(row)
                callees.append((start_ns, row, callee))
                if self.is_detached[row]:
                    sent_ns = limit_ns if client else start_ns
                    pieces.detached.append(Activity(sent_ns, sent_ns, Label("detach", callee)))
                else:
                    call = Activity(start_ns, end_ns, Label("call", callee), self.duration_ns[row])
                    (client or pieces).calls.append(call)
                continue
            if client is None and self.is_client[row]:
                client = Client(Activity(start_ns, end_ns, Label("wait", self.operation[row])), [])
                pieces.clients.append(client)
            elif client is None and not self.children[row]:
                pieces.leaves.append((start_ns, end_ns))
            pending += [(child, start_ns + self.offset_ns[child], client) for child in self.children[row]]
        return pieces.timeline(self.repairs), [(row, callee) for _, row, callee in sorted(callees)]
