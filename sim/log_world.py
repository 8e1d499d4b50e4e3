"""Joins the simulated log to a run: each worker node has an engine, which its handlers reach."""

from collections.abc import Callable
from typing import Any

import simpy

from tailtwin.logbook.context import MARK_BYTES, Binding, enveloped
from tailtwin.logbook.workflow import Heritage
from tailtwin.model.deployment import Deployment
from tailtwin.model.handlers import Handlers
from tailtwin.model.logbook import Logbook
from tailtwin.model.units import nanoseconds
from tailtwin.sim.environment import Environment
from tailtwin.sim.log_cluster import LogCluster
from tailtwin.sim.log_faults import Faults
from tailtwin.sim.log_hardware import Site
from tailtwin.sim.log_ports import Desk, SimulatedPort

_MARK = b"\xfftailtwin".ljust(MARK_BYTES, b"\xfe")


class SimulatedLog(Binding):
    """`inject` makes a call that belongs to no request."""

    def __init__(
        self,
        deployment: Deployment,
        env: Environment,
        handlers: Handlers,
        inject: Callable[[int, bytes], object],
    ) -> None:
        super().__init__(deployment, _MARK, "run", self._port)
        settings = deployment.scenario.logbook or Logbook()
        site = Site(env, deployment.platform, settings.costs, deployment.scenario.seed)
        nodes = sum(group.runtime.most_nodes for group in deployment.groups)
        self.cluster = LogCluster(site, settings, nodes, deployment.cut)
        self._desks = [Desk(self.cluster, process, self._rerun) for process in self.cluster.engines]
        self._env, self._index_of, self._inject = env, handlers.index_of, inject
        self._reruns: dict[bytes, simpy.Event] = {}
        self.cluster.open()
        self.faults = Faults(self.cluster)
        self.bind(handlers)

    def cpu_ns(self) -> float:
        """What its processes on the worker nodes have used so far."""
        return sum(process.machine.cpu_ns for process in self.cluster.engines)

    async def run(self, name: str, handler: Callable[[Any, bytes], Any], script: Any, payload: bytes) -> Any:
        try:
            return await super().run(name, handler, script, payload)
        finally:
            if self._reruns and (ended := self._reruns.pop(payload, None)):
                ended.succeed(True)

    def _port(self, script: Any) -> SimulatedPort:
        return SimulatedPort(self._desks[script.node], script.until, script.spend)

    def _rerun(self, function: str, payload: bytes, heritage: Heritage) -> simpy.Event:
        envelope = enveloped(_MARK, heritage, "", payload)
        ended = self._reruns[envelope] = self._env.event()

        def give_up() -> None:
            if self._reruns.get(envelope) is ended:
                self._reruns.pop(envelope).succeed(False)
            elif not ended.triggered:
                ended.succeed(False)

        self._inject(self._index_of[function], envelope)
        self.cluster.site.after(nanoseconds(self.cluster.settings.timeout), give_up)
        return ended
