"""What the dispatchers of one group of nodes know before any call arrives."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.records import NONE, FunctionRule

from tailtwin.model.deployment import Deployment, NodeGroup
from tailtwin.model.units import nanoseconds


class Rules:
    def __init__(self, deployment: Deployment, group: NodeGroup) -> None:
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
            rule.timeout_lane = self._lane(lanes, function.timeout)
            rule.backoff_lane = self._lane(lanes, function.backoff)
            rule += 1
        self.lane_lengths_ns = list(lanes)

    def _lane(self, lanes: dict[int, int], length: str | float | None) -> int:
        length_ns = nanoseconds(length or 0)
        return lanes.setdefault(length_ns, len(lanes)) if length_ns else NONE
