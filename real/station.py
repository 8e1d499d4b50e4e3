"""An engine that stands alone, and serves whichever gateways connect to it.

A gateway opens one connection for questions and several for calls. Each application that is deployed is a
node of its own here. The one before it drains, and ends when the last of its gateways has left it.
"""

import asyncio
import os
import socket
import time
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import EngineError, InputError, PolicyError, unknown
from tailtwin.model.reading import deploy
from tailtwin.model.units import SECOND, nanoseconds
from tailtwin.policies.choosing import check_policies
from tailtwin.real.background import Tasks, log
from tailtwin.real.blueprint import NO_LIMIT, Blueprint
from tailtwin.real.channels import shared_memory, socket_end
from tailtwin.real.host import host_cpus
from tailtwin.real.hub import Hub
from tailtwin.real.joins import JOINS_BYTES
from tailtwin.real.listening import ACCEPT_PAUSE_S
from tailtwin.real.nodes import Node, NodeReading, invoke, start_threads
from tailtwin.real.registry import Registry
from tailtwin.real.roster import DRAIN_CHECK_S
from tailtwin.real.status import Application
from tailtwin.real.store import new_store_memory
from tailtwin.real.uplinks import Uplink, Uplinks
from tailtwin.real.wire import Wire

GREETING_S = 5
MOST_STRANGERS = 256  # connections that have proved nothing yet
LEAST_PATIENCE_S = 5  # with a gateway that has fallen silent


@dataclass
class StationPlan:
    deployment: Deployment
    group: str | None
    secret: bytes
    secret_file: str
    address: str  # as gateways reach it
    zookeeper: str | None
    own_settings: dict[str, Any]  # laid over whatever is deployed


class Offer(NamedTuple):
    """An engine's answer to a gateway that would join it."""

    token: str  # for the connections that carry calls
    identity: str
    pid: int
    group: str
    functions: list[str]
    io_threads: int


class _Release:
    def __init__(self, hub: Hub, blueprint: Blueprint, index: int) -> None:
        self.group = blueprint.deployment.group_of(index)
        self.names = list(blueprint.deployment.service_of)
        self.hosted = [
            name for name, owner in blueprint.deployment.service_of.items() if owner in self.group.pools
        ]
        self.hub, self.joins_fd = hub, blueprint.joins_fd
        with hub:
            hub.set_roles_aside()
            self.node = Node(hub, blueprint, index)
            self.uplinks = Uplinks(self.node.engine)
        self.visits: dict[str, _Visit] = {}
        self.is_draining = False

    def relink(self) -> None:
        """Under the lock."""
        self.uplinks.relay_through([link for visit in self.visits.values() for link in visit.links])

    async def retire(self) -> None:
        self.is_draining = True
        while self.visits or not self.node.is_idle():
            await asyncio.sleep(DRAIN_CHECK_S)
        await self.stop()

    async def stop(self) -> None:
        await self.node.stop()
        with self.hub:
            self.hub.forget(self.node.engine)


class _Visit:
    """One gateway's use of one release. Its methods, and its node's, are what the gateway may ask."""

    def __init__(self, station: "Station", gateway_id: int, names: list[str], now_ns: int) -> None:
        self.token, self.links = uuid.uuid4().hex, list[Uplink]()
        self.deploy = station.deploy
        self._release, self._gateway_id, self._names = station.release, gateway_id, names
        self._hub, self._offsets_ns = station.hub, deque[int](maxlen=16)
        self._release.visits[self.token] = self
        self.beat(now_ns)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._release.node, name)

    def link(self, connection: socket.socket) -> None:
        link = Uplink(self._gateway_id, self._names, self._release.names)
        link.offset_ns = min(self._offsets_ns)
        with self._hub:
            link.open(self._release.uplinks, socket_end(connection))
            self.links.append(link)
            self._release.relink()

    def beat(self, now_ns: int) -> bool:
        """Returns whether the gateway should go elsewhere. The quickest of late beats compares the clocks."""
        self._offsets_ns.append(time.monotonic_ns() - self._hub.epoch_ns - now_ns)
        for link in self.links:
            link.offset_ns = min(self._offsets_ns)
        return self._release.is_draining

    def reading(self) -> NodeReading:
        reading = self._release.node.reading()
        counts = dict(zip(self._release.names, reading.counts, strict=True))
        return reading._replace(counts=[counts.get(name, ([0] * 4, b"")) for name in self._names])

    def leave(self) -> bool:
        """Returns whether it can: while calls may still need relaying, it is to stay."""
        release = self._release
        with self._hub:
            is_last = release.is_draining or len(release.visits) == 1
            if any(link.carrying for link in self.links) or (is_last and not release.node.engine.is_idle()):
                return False
            release.visits.pop(self.token, None)
            release.relink()
        return True

    def end(self) -> None:
        with self._hub:
            self._release.visits.pop(self.token, None)
            self._release.relink()
            for link in self.links:
                link.close()


class Station:
    def __init__(self, plan: StationPlan) -> None:
        self._plan, self._epoch_ns = plan, time.monotonic_ns()
        self._registry = Registry(plan.zookeeper, plan.secret) if plan.zookeeper else None
        self._store = new_store_memory()
        self._releases: list[_Release] = []
        self._tasks, self._accepting, self._deploying = Tasks(), Tasks(), asyncio.Lock()
        self._application_id, self._strangers = "", asyncio.Semaphore(MOST_STRANGERS)

    async def start(self, server: socket.socket) -> None:
        deployment = self._plan.deployment
        if self._registry and (stored := await self._registry.start()):
            log("running the application that was deployed to ZooKeeper")
            deployment, self._application_id = deploy(stored.tables, self._plan.own_settings), stored.id
        blueprint, index = self._blueprint(deployment)
        runtime = blueprint.deployment.group_of(index).runtime
        self._patience_s = max(LEAST_PATIENCE_S, 2 * nanoseconds(runtime.node_timeout) / SECOND)
        self.hub = Hub(runtime.io_threads, runtime.waiting, runtime.spin, self._epoch_ns)
        start_threads(self.hub, lambda thread: blueprint.io_cpus(index, thread))
        await self._begin(blueprint, index)
        self._server = server
        server.setblocking(False)
        self._accepting.start(self._accept())
        if self._registry:
            self._accepting.start(self._follow(self._registry))

    async def deploy(self, application: Application) -> None:
        async with self._deploying:
            if application.id == self._application_id or self.release.is_draining:
                return
            before = self.release
            await self._begin(*self._blueprint(deploy(application.tables, self._plan.own_settings)))
            self._application_id = application.id
            self._tasks.start(self._retire(before))

    async def drain(self) -> None:
        await self._accepting.cancel()
        self._server.close()
        if self._registry:
            self._registry.withdraw(self._plan.address)
        async with self._deploying:
            self._tasks.start(self._retire(self.release))
        while self._releases:
            await asyncio.sleep(DRAIN_CHECK_S)

    async def stop(self) -> None:
        await asyncio.gather(*[release.stop() for release in self._releases])
        if self._registry:
            await self._registry.stop()

    def _blueprint(self, deployment: Deployment) -> tuple[Blueprint, int]:
        """This node has the whole host, or as many of its cores as the scenario says."""
        scenario, cpus = deployment.scenario, host_cpus()
        groups = {group.name: group for group in deployment.groups}
        name = self._plan.group or next(iter(groups))
        if self._plan.group is None and len(groups) > 1:
            raise InputError(f"say which group this engine is of, with --group: {', '.join(groups)}")
        if name not in groups:
            raise unknown("group", name, scenario.groups)
        own = scenario.groups.get(name)
        is_told = "cores" in scenario.runtime or (own and (own.cores or "cores" in own.runtime))
        cores = min(groups[name].runtime.cores, len(cpus)) if is_told else len(cpus)
        deployment = deploy(scenario, {deployment.key_of(groups[name], "runtime.cores"): cores})
        check_policies(deployment)
        deployment.check_can_stand_apart()
        blueprint = Blueprint(
            deployment, NO_LIMIT, deployment.runtime.max_queue, logs=True, epoch_ns=self._epoch_ns
        )
        blueprint.cpus, blueprint.joins_are_far = [cpus] * len(blueprint.cpus), True
        blueprint.private_files.append(self._plan.secret_file)
        blueprint.joins_fd, blueprint.store = shared_memory(JOINS_BYTES), self._store
        return blueprint, next(
            index for index in range(len(blueprint.cpus)) if deployment.group_of(index).name == name
        )

    async def _begin(self, blueprint: Blueprint, index: int) -> None:
        self._releases.append(release := _Release(self.hub, blueprint, index))
        try:
            await release.node.start()
        except BaseException:
            await self._retire(release, at_once=True)
            raise
        self.release = release
        if self._registry:
            self._registry.announce(self._plan.address, release.group.name, release.hosted)

    async def _retire(self, release: _Release, at_once: bool = False) -> None:
        await (release.stop() if at_once else release.retire())
        self._releases.remove(release)
        os.close(release.joins_fd)

    async def _follow(self, registry: Registry) -> None:
        while True:
            try:
                await self.deploy(await registry.next_application())
            except (InputError, PolicyError, EngineError) as error:
                log(f"the application in ZooKeeper cannot be run here: {error}")

    async def _accept(self) -> None:
        while True:
            await self._strangers.acquire()
            try:
                self._tasks.start(
                    self._attend(Wire((await asyncio.get_running_loop().sock_accept(self._server))[0]))
                )
            except OSError:
                self._strangers.release()
                await asyncio.sleep(ACCEPT_PAUSE_S)

    async def _attend(self, wire: Wire) -> None:
        with suppress(OSError, EngineError):
            try:
                async with asyncio.timeout(GREETING_S):
                    await wire.greet(self._plan.secret, is_dialler=False)
                    purpose, *arguments = await wire.receive()
            finally:
                self._strangers.release()
            if purpose == "join":
                await self._host(wire, _Visit(self, *arguments))
            for visit in [
                release.visits.get(arguments[0]) for release in self._releases if purpose == "link"
            ]:
                if visit:
                    await wire.send(None)
                    visit.link(wire.socket)
        wire.close()

    async def _host(self, wire: Wire, visit: _Visit) -> None:
        release = self.release
        try:
            threads = len(self.hub.threads)
            await wire.send(
                Offer(
                    visit.token,
                    release.node.identity,
                    os.getpid(),
                    release.group.name,
                    release.hosted,
                    threads,
                )
            )
            while True:
                async with asyncio.timeout(self._patience_s):
                    self._tasks.start(_answer(wire, visit, *await wire.receive()))
        finally:
            visit.end()


async def _answer(wire: Wire, visit: _Visit, number: int, method: str, arguments: tuple[Any, ...]) -> None:
    error: Exception | None = None
    try:
        value = await invoke(visit, method, arguments)
    except (InputError, PolicyError, EngineError) as raised:
        error, value = raised, None
    with suppress(OSError):
        await wire.send((number, error, value))
