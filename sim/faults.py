"""Injects a scenario's faults, as a SimPy process."""

from collections.abc import Generator
from typing import Any

import simpy

from tailtwin.model.deployment import Deployment
from tailtwin.model.units import nanoseconds
from tailtwin.sim.cluster import Cluster
from tailtwin.sim.environment import Environment
from tailtwin.sim.outages import Outages

Process = Generator[simpy.Event, Any, None]


def inject_faults(deployment: Deployment, cluster: Cluster, env: Environment) -> None:
    changes, timeout_ns = deployment.node_changes, nanoseconds(deployment.runtime.node_timeout)
    outages = Outages(cluster, {change.node for change in changes})
    frozen_since_ns: dict[int, int] = {}

    def notice(node: int) -> Process:
        frozen_since_ns[node] = since_ns = env.now
        yield env.timeout(timeout_ns)
        if timeout_ns and frozen_since_ns.get(node) == since_ns:
            outages.give_up_on(node)

    def follow() -> Process:
        for at_ns, node, action in changes:
            yield env.timeout(at_ns - env.now)
            if action == "kill":
                outages.kill(node)
            elif action == "freeze":
                outages.freeze(node)
                env.process(notice(node))
            elif action == "drain":
                cluster.router.set_serving([node], False)
            else:
                frozen_since_ns.pop(node, None)
                outages.revive(node)

    env.process(follow())
