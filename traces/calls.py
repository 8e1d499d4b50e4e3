"""Takes each trace through linking, roles and inlining, and writes down its calls, callers first."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memset
from cython.cimports.tailtwin.model.memory import enlarged
from cython.cimports.tailtwin.traces.activity import CALLS, DETACHES, WAITS
from cython.cimports.tailtwin.traces.calls import Source
from cython.cimports.tailtwin.traces.collector import NAMED, NO_TIME
from cython.cimports.tailtwin.traces.inlining import Inliner
from cython.cimports.tailtwin.traces.linking import link
from cython.cimports.tailtwin.traces.roles import assign_roles
from cython.cimports.tailtwin.traces.texts import Texts, text_at
from cython.cimports.tailtwin.traces.tree import ID_IN_OPERATION, NO_NODE, Node, Tree

from tailtwin.model.errors import InputError

# The first levels of a recursion are functions of their own, which keeps a fixed depth from becoming a
# random one. Deeper calls share the last.
MAX_LEVELS = 4
MAX_FUNCTIONS = 200_000

_LEVELS = cython.declare(cython.int, MAX_LEVELS)


class CallWriter:
    """`general_name` has the code of each operation without the ids in it. The arrays have room enough."""

    call_count: int
    activity_count: int
    request_count: int
    source_room: int
    sources: Any

    def __init__(
        self, tree: Tree, most_spans: int, general_name: Any, kind_by_name: Any, arrays: tuple[Any, Any, Any]
    ) -> None:
        self.tree, self.inliner = tree, Inliner(tree, most_spans)
        self.general_name, self.kind_by_name = general_name, kind_by_name
        self.calls, self.activities, self.requests = arrays
        self.pending = np.empty(2 * most_spans, np.int32)
        self.source_keys = Texts(is_binary=True)
        self.origins: list[tuple[int, int, int, bool]] = []  # service, operation, level, whether it is named

    def __dealloc__(self) -> None:
        free(self.sources)

    def write(self, rows: Any, bounds: Any) -> int:
        """The traces whose `rows` lie between each of `bounds` and the next."""
        tree = self.tree
        for trace in range(bounds.shape[0] - 1):
            tree.load(cython.address(rows[bounds[trace]]), bounds[trace + 1] - bounds[trace])
            link(tree)
            assign_roles(tree, cython.address(self.kind_by_name[0]))
            for at in range(tree.count):
                operation = tree.nodes[at].span.operation
                tree.repairs[ID_IN_OPERATION] += self.general_name[operation] != operation
            for at in range(tree.top_count):
                self._request(tree.downwards[at])
        return 0

    def _request(self, top: int) -> int:
        """Keeps its own stack, as a trace may be deeper than C's. A negative entry closes a call."""
        nodes, request = self.tree.nodes, cython.address(self.requests[self.request_count])
        request.trace, request.first_call = nodes[top].span.trace, self.call_count
        request.arrival_ns, request.recorded_ns = nodes[top].span.start_ns, nodes[top].recorded_ns
        request.is_rooted = top == self.tree.sole_root and request.recorded_ns != NO_TIME
        self.request_count += 1
        self.pending[0], nodes[top].activity, waiting = top, NO_NODE, 1
        while waiting:
            waiting -= 1
            entry = self.pending[waiting]
            if entry < 0:
                self.sources[~entry].open_calls -= 1
                continue
            source = self._source(nodes + entry)
            self.pending[waiting] = ~source
            waiting += 1
            first = self.activity_count
            self._call(entry, self._function(nodes + entry, self.sources + source))
            self.sources[source].open_calls += 1
            for at in range(self.activity_count - 1, first - 1, -1):
                activity = cython.address(self.activities[at])
                if activity.verb in (CALLS, DETACHES):
                    nodes[activity.subject].activity = at
                    self.pending[waiting] = activity.subject
                    waiting += 1
                elif activity.verb == WAITS:
                    activity.subject = self.general_name[activity.subject]
        return 0

    def _call(self, entry: int, function: int) -> int:
        node, call = self.tree.nodes + entry, cython.address(self.calls[self.call_count])
        if node.activity != NO_NODE:
            self.activities[node.activity].subject = self.call_count
        call.function, call.duration_ns = function, node.length_ns
        activities = cython.address(self.activities[self.activity_count])
        call.activity_count = self.inliner.activities_of(entry, activities)
        self.activity_count += call.activity_count
        self.call_count += 1
        return 0

    def _source(self, node: Node) -> int:
        key = cython.declare(cython.int[2])
        key[0], key[1] = node.span.service, self.general_name[node.span.operation]
        code = self.source_keys.code(text_at(key, cython.sizeof(key)))
        if code >= self.source_room:
            size_bytes = cython.sizeof(Source)
            self.sources = cython.cast(cython.pointer[Source], enlarged(self.sources, 2 * code * size_bytes))
            memset(self.sources + self.source_room, 0, (2 * code - self.source_room) * size_bytes)
            self.source_room = 2 * code
        return code

    def _function(self, node: Node, source: Source) -> int:
        is_named = node.span.marks & NAMED != 0
        level = 0 if is_named else min(source.open_calls, _LEVELS - 1)
        if not source.functions[level]:
            self.origins.append(
                (node.span.service, self.general_name[node.span.operation], level + 1, is_named)
            )
            source.functions[level] = len(self.origins)
            if len(self.origins) > MAX_FUNCTIONS:
                raise InputError(
                    f"the traces have over {MAX_FUNCTIONS:,} distinct operations, which is the limit"
                )
        return source.functions[level] - 1
