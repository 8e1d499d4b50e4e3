"""Applies a scaler to one group of nodes. It has no clock: its driver starts and stops what it is told to."""

from collections.abc import Mapping
from typing import NamedTuple

from tailtwin.model.deployment import NodeGroup
from tailtwin.model.errors import PolicyError
from tailtwin.model.units import MS
from tailtwin.policies.router import Router
from tailtwin.policies.scaler import Fleet, Scaler


class Changes(NamedTuple):
    """Nodes, by the router's numbers."""

    start: list[int]  # report each with `node_ready`
    stop: list[int]  # they get no more calls; stop each once it has answered those that it has


class Autoscaler:
    """The driver calls `review` every `scaler.interval_ns`."""

    def __init__(self, router: Router, group: NodeGroup, scaler: Scaler, key: int) -> None:
        self.router, self.group = router, group
        self.nodes = [node.index for node in router.view.nodes if node.group == group.name]
        self.serving = self.nodes[: group.runtime.nodes]
        self.starting: list[int] = []
        self._readings = dict.fromkeys(self.serving, (0, 0.0))  # when each was last read, and its CPU time
        self.swap(scaler, key, 0)
        router.set_serving(self.nodes[group.runtime.nodes :], False)

    def swap(self, scaler: Scaler, key: int, now_ns: int) -> None:
        """Put another scaler in charge of the nodes as they are."""
        if not isinstance(scaler.interval_ns, int | float) or not scaler.interval_ns >= MS:
            raise PolicyError(f"{type(scaler).__name__}.interval_ns must be a millisecond or more")
        self.router.add_listener(self.group.name, scaler, key, now_ns)
        self.scaler = scaler

    def review(self, cpu_ns: Mapping[int, float], now_ns: int) -> Changes:
        """`cpu_ns` has the CPU time that each serving node has used so far."""
        runtime, views = self.group.runtime, self.router.view.nodes
        used_ns = sum(cpu_ns[node] - self._readings[node][1] for node in self.serving)
        elapsed_ns = sum(now_ns - self._readings[node][0] for node in self.serving)
        self._readings = {node: (now_ns, cpu_ns[node]) for node in self.serving}
        fleet = Fleet(
            group=self.group.name,
            serving=len(self.serving),
            starting=len(self.starting),
            least=runtime.nodes,
            most=len(self.nodes),
            cores=runtime.cores,
            utilization=min(1.0, used_ns / max(1, elapsed_ns * runtime.cores)),
            in_flight=sum(views[node].in_flight for node in self.serving),
        )
        wanted, current = self.scaler.ask_replicas(fleet, now_ns), self.serving + self.starting
        taken = set(current)
        start = [node for node in self.nodes if node not in taken][: max(0, wanted - len(current))]
        self.starting = (self.starting + start)[: max(0, wanted - len(self.serving))]
        self.router.set_serving(self.serving[wanted:], False)
        self.serving = self.serving[:wanted]
        return Changes(start, current[wanted:])

    def node_ready(self, node: int, cpu_ns: float, now_ns: int) -> None:
        """A node that is starting can take calls. `cpu_ns` is what it has used so far."""
        self.starting.remove(node)
        self.serving.append(node)
        self._readings[node] = now_ns, cpu_ns
        self.router.set_serving([node], True)
