"""Drives the groups' scalers: starts and stops simulated nodes, and keeps the record of it."""

from collections.abc import Generator
from typing import Any

import simpy

from tailtwin.model.deployment import Deployment, NodeGroup
from tailtwin.model.distributions import times
from tailtwin.model.result import Scaling
from tailtwin.model.sampler import Draws, subkey
from tailtwin.model.units import SECOND
from tailtwin.policies.autoscaler import Autoscaler
from tailtwin.policies.choosing import new_policy
from tailtwin.sim import readings
from tailtwin.sim.cluster import Cluster
from tailtwin.sim.environment import Environment

Process = Generator[simpy.Event, Any, None]


class Fleets:
    """Every node that a group may come to have is built at the start, and idles unseen until it serves."""

    def __init__(self, deployment: Deployment, cluster: Cluster, env: Environment) -> None:
        self.history: list[Scaling] = []
        self._cluster, self._env = cluster, env
        self._start_times = Draws(times(deployment.platform.node_start), 1)
        self._key = subkey(deployment.scenario.seed, 1)
        self._launches: dict[int, int] = {}  # by node: the key of its latest start
        self._unseen_ns = 0.0  # CPU time of nodes that were not there: a poller burns its core regardless
        self._absent: dict[int, float] = {}  # with their CPU time as they left
        self._reviews: dict[Autoscaler, simpy.Process] = {}
        for group in deployment.groups:
            if group in deployment.scaled_groups:
                scaler = new_policy("scaler", group.policies["scaler"])
                autoscaler = Autoscaler(cluster.router, group, scaler, self._next_key())
                self._absent |= dict.fromkeys(autoscaler.nodes[group.runtime.nodes :], 0.0)
                self._note(autoscaler)
                self._reviews[autoscaler] = env.process(self._review(autoscaler))

    def swap(self, chosen: Any) -> None:
        for autoscaler, review in self._reviews.items():
            autoscaler.swap(new_policy("scaler", chosen), self._next_key(), self._env.now)
            review.interrupt()

    def cpu_ns(self) -> float:
        """The CPU time that the nodes have used so far, while they served."""
        absent_ns = sum(self._cpu_ns(node) - left_ns for node, left_ns in self._absent.items())
        return readings.cpu_ns(self._cluster) - self._unseen_ns - absent_ns

    def most_serving(self, group: NodeGroup) -> int:
        counts = [scaling.serving for scaling in self.history if scaling.group == group.name]
        return max(counts, default=group.runtime.nodes)

    def _review(self, autoscaler: Autoscaler) -> Process:
        while True:
            try:
                yield self._env.timeout(autoscaler.scaler.interval_ns)
            except simpy.Interrupt:  # The scaler has been swapped for one with an interval of its own.
                continue
            changes = autoscaler.review(
                {node: self._cpu_ns(node) for node in autoscaler.serving}, self._env.now
            )
            for node in changes.start:
                self._launches[node] = key = self._next_key()
                self._env.process(self._start(autoscaler, node, key))
            for node in changes.stop:
                self._absent.setdefault(node, self._cpu_ns(node))
            if changes.start or changes.stop:
                self._note(autoscaler)

    def _start(self, autoscaler: Autoscaler, node: int, key: int) -> Process:
        yield self._env.timeout(self._start_times.at(key))
        if node in autoscaler.starting and self._launches[node] == key:
            self._unseen_ns += self._cpu_ns(node) - self._absent.pop(node)
            autoscaler.node_ready(node, self._cpu_ns(node), self._env.now)
            self._note(autoscaler)

    def _note(self, autoscaler: Autoscaler) -> None:
        at_s, group = self._env.now / SECOND, autoscaler.group.name
        if self.history and (self.history[-1].at_s, self.history[-1].group) == (at_s, group):
            self.history.pop()
        self.history.append(Scaling(at_s, group, len(autoscaler.serving), len(autoscaler.starting)))

    def _cpu_ns(self, node: int) -> float:
        return readings.node_cpu_ns(self._cluster, node)

    def _next_key(self) -> int:
        self._key = subkey(self._key, 0)
        return self._key
