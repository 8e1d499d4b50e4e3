"""Which node gets a call."""

from __future__ import annotations

from collections.abc import Sequence

import cython
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.draws import fraction, next_key
from cython.cimports.tailtwin.model.memory import enlarged
from cython.cimports.tailtwin.policies.hooks import PICK, bit
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import CallRecord, NodeLoads
from cython.cimports.tailtwin.policies.views import Call, NodeView


class Balancer(Policy):
    """By default a node is picked at random."""

    nodes_of: list[tuple[NodeView, ...]]

    def pick(self, call: Call, nodes: Sequence[NodeView], now_ns: int) -> NodeView:
        """Return one of `nodes`, which are those that have the call's function."""
        count = len(nodes)
        if not count:
            raise ValueError("there are no nodes to pick from")
        record = cython.cast(Call, call, typecheck=True).record
        loads = cython.cast(NodeLoads, enlarged(cython.NULL, count * cython.sizeof(cython.p_void)))
        try:
            for position in range(count):
                loads[position] = cython.cast(NodeView, nodes[position], typecheck=True).record
            return nodes[self._pick(record, loads, count)]
        finally:
            free(loads)

    def ask_pick(self, call: CallRecord, nodes: NodeLoads, count: int, now_ns: int) -> int:
        if self.overridden & bit(PICK):
            return self._pick_in_python(call, now_ns)
        return self._pick(call, nodes, count) if count > 1 else 0

    def _pick_in_python(self, call: CallRecord, now_ns: int) -> int:
        with cython.gil:
            nodes = self.nodes_of[call.origin.function]
            try:
                answer = self.overrides[PICK](self.view.snapshot(call), nodes, now_ns)
            except Exception as error:
                raise self.blame(PICK, error) from error
            try:
                return nodes.index(answer)
            except ValueError:
                raise self.refuse(PICK, answer, "one of the nodes that it was given") from None

    def _any_of(self, count: int) -> int:
        return cython.cast(cython.int, fraction(next_key(self.stream)) * count)

    def _pick(self, call: CallRecord, nodes: NodeLoads, count: int) -> int:
        return self._any_of(count)
