"""Which node gets a call."""

from __future__ import annotations

from collections.abc import Sequence

import cython
from cython.cimports.libc.stdlib import free
from cython.cimports.tailtwin.model.draws import fraction, next_key
from cython.cimports.tailtwin.model.memory import enlarged
from cython.cimports.tailtwin.policies.hooks import PICK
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

    def _pick_in_python(self, call: CallRecord, now_ns: int) -> int:
        with cython.gil:
            nodes = self.nodes_of[call.origin.function]
            answer = self.consult(PICK, (self.view.snapshot(call), nodes), now_ns)
            if type(answer) is NodeView and answer in nodes:
                return nodes.index(answer)
            self.refuse(PICK, answer, "one of the nodes that it was given")
            return self._any_of(len(nodes))

    def _any_of(self, count: int) -> int:
        return cython.cast(cython.int, fraction(next_key(self.stream)) * count)

    def _pick(self, call: CallRecord, nodes: NodeLoads, count: int) -> int:
        return self._any_of(count)
