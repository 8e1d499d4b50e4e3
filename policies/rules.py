"""What the dispatchers of one group of nodes know before any call arrives."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.records import NONE, FunctionRule

from tailtwin.model.deployment import Deployment, NodeGroup
from tailtwin.model.units import MAX_NS, nanoseconds

GUARD_OVER_EXPECTED = 100


class Rules:
    def __init__(self, deployment: Deployment, group: NodeGroup, guarded: bool = False) -> None:
        """Real code can hang, so a live engine is `guarded`: it gives every function some timeout."""
        self.group = group
        self.function_names = tuple(deployment.service_of)
        self.service_names = tuple(deployment.service_of.values())
        self.pool_names = tuple(group.pools)
        self.arena = Arena()
        size_bytes = len(self.function_names) * cython.sizeof(FunctionRule)
        self.functions = cython.cast(cython.pointer[FunctionRule], self.arena.take(size_bytes))
        pool_index = {service: index for index, service in enumerate(self.pool_names)}
        lanes: dict[int, int] = {}
        rule = self.functions
        for name, function in deployment.scenario.functions.items():
            rule.pool = pool_index.get(deployment.service_of[name], NONE)
            rule.retries = function.retries
            rule.has_deadline = function.timeout is not None
            guard_ns = _guard_ns(group, deployment.graph.holding_ns[name]) if guarded else 0
            rule.timeout_lane = self._lane(lanes, nanoseconds(function.timeout or 0) or guard_ns)
            rule.backoff_lane = self._lane(lanes, nanoseconds(function.backoff))
            rule += 1
        # No dispatcher may kill an executor, which has other cores' calls too.
        self.grace_ns = 0 if group.runtime.has_executors else nanoseconds(group.runtime.grace)
        self.grace_lane = self._lane(lanes, self.grace_ns)
        self.lane_lengths_ns = list(lanes)

    def _lane(self, lanes: dict[int, int], length_ns: int) -> int:
        return lanes.setdefault(length_ns, len(lanes)) if length_ns else NONE


def _guard_ns(group: NodeGroup, expected_ns: float) -> int:
    """The runtime's timeout, doubled until it is far above what the function's own steps take."""
    guard_ns = nanoseconds(group.runtime.timeout)
    while 0 < guard_ns < min(GUARD_OVER_EXPECTED * expected_ns, MAX_NS):
        guard_ns *= 2
    return guard_ns
