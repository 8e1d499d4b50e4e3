"""Adds and replaces functions while serving.

A new front, with nodes of its own, starts beside the old one and on the same I/O threads. The clients'
connections move to it between two calls, and the old one ends once it has answered what it was sent.
"""

import asyncio
import os
import pickle
from base64 import b64decode, b64encode
from typing import TYPE_CHECKING, Any

import msgspec

from tailtwin.model import reading
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.pickling import pickled
from tailtwin.model.schema import plain
from tailtwin.policies.choosing import check_policies, scenario_as_written, written
from tailtwin.real.background import Tasks, log
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.control import ask
from tailtwin.real.front import Front
from tailtwin.real.host import host_cpus, with_host_cores
from tailtwin.real.status import Application, Status

if TYPE_CHECKING:
    from tailtwin.real.far_nodes import Cluster
    from tailtwin.real.registry import Registry

DEFAULT_BACKLOG = 10_000
CATCH_UP_S = 30  # for a gateway's engines to have what it is given


def deploy(
    scenario: reading.Source, set: reading.Settings | None = None, *, control: str | os.PathLike[str]
) -> Status:
    """Serve this scenario in place of the one behind a control socket, on all of a gateway's engines too."""
    given = reading.load_scenario(scenario, set)
    tables = _with_objects_of_script(scenario_as_written(given), plain(given))
    return ask(control, Status, "deploy", tables=b64encode(pickled(tables)).decode())


def _with_objects_of_script(named: Any, given: Any) -> Any:
    """They go by value. To find one by name the engine would run the whole script, and this call with it."""
    if isinstance(named, dict) and isinstance(given, dict):
        return {key: _with_objects_of_script(item, given.get(key)) for key, item in named.items()}
    if isinstance(named, list) and isinstance(given, list):
        return list(map(_with_objects_of_script, named, given))
    return given if getattr(given, "__module__", None) == "__main__" else named


def own_settings(settings: reading.Settings | None) -> dict[str, Any]:
    """Those that say how a process runs, and so outlast the application that it was started with."""
    return {key: value for key, value in (settings or {}).items() if key.startswith(("runtime.", "groups."))}


def serving_blueprint(deployment: Deployment, cluster: "Cluster | None", **fields: Any) -> Blueprint:
    if cluster is None:
        deployment = with_host_cores(deployment)
    else:
        deployment = reading.deploy(deployment.scenario, {"runtime.gateway": "remote"})
        deployment.check_can_stand_apart()
    check_policies(deployment)
    backlog = deployment.scenario.load.max_backlog or DEFAULT_BACKLOG
    blueprint = Blueprint(deployment, backlog, deployment.runtime.max_queue, True, cluster=cluster, **fields)
    if blueprint.has_executors and blueprint.grpc_port is not None:
        raise InputError("--grpc-port: executors take their own clients, and only over HTTP")
    if cluster is not None:
        blueprint.cpus = [host_cpus()] * len(blueprint.cpus)
    return blueprint


class Succession:
    """It stands for whichever front is serving now."""

    def __init__(self, front: Front) -> None:
        self.front, self._retiring = front, list[Front]()
        self._registry: Registry | None = None
        self._tasks, self._turn, self._application_id = Tasks(), asyncio.Lock(), ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.front, name)

    async def start(self, server: Any) -> None:
        cluster, stored = self.front.blueprint.cluster, None
        if cluster and cluster.zookeeper:
            from tailtwin.real.registry import Registry  # Other runs start sooner without its library.

            self._registry = Registry(cluster.zookeeper, cluster.secret)
            stored = await self._registry.start()
            await self._registry.watch_engines(lambda listed: setattr(cluster, "listed", listed))
        if stored:
            log("serving the application that was deployed to ZooKeeper")
            self.front, self._application_id = Front(self._blueprint_of(stored.tables)), stored.id
        await self.front.start(server)
        if self._registry:
            self._tasks.start(self._follow(self._registry))

    async def deploy_pickled(self, tables: str) -> Status:
        return await self.deploy(pickle.loads(b64decode(tables)))

    async def deploy(self, tables: dict[str, Any]) -> Status:
        if self._registry and written(tables) != tables:
            raise InputError("ZooKeeper cannot keep what a script defines; put it in a file of its own")
        application = Application(tables)
        async with self._turn:
            blueprint = self._successor_of(tables)
            if blueprint.cluster:
                await self.front.ask_nodes("deploy", application)
            await self._hand_over(blueprint, application)
            if self._registry:
                await self._registry.publish(application)
        return await self.front.status()

    async def drain(self) -> None:
        async with self._turn:
            await self.front.drain()
            while self._retiring:
                await asyncio.sleep(0.01)

    async def stop(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*[front.stop() for front in (self.front, *self._retiring)])
        if self._registry:
            await self._registry.stop()

    def _blueprint_of(self, tables: dict[str, Any]) -> Blueprint:
        now = self.front.blueprint
        kept = {
            name: getattr(now, name)
            for name in ("epoch_ns", "private_files", "own_settings", "grpc_port", "store")
        }
        return serving_blueprint(reading.deploy(tables, now.own_settings), now.cluster, **kept)

    def _successor_of(self, tables: dict[str, Any]) -> Blueprint:
        """A function keeps its number, since a request may have been read and not yet sent on."""
        now, given = self.front.blueprint, msgspec.convert(tables.get("functions"), dict[str, Any])
        for name in now.deployment.service_of.keys() - given.keys():
            raise InputError(f"the function {name!r} is being served; removing one takes a restart")
        blueprint = self._blueprint_of(
            tables | {"functions": dict.fromkeys(now.deployment.service_of) | given}
        )
        for one in (now, blueprint):
            has_mid_tier = any(group.mid_tier for group in one.deployment.groups)
            if one.deployment.scenario.logbook or one.has_executors or has_mid_tier:
                raise InputError("with a shared log, executors or a mid-tier, new functions take a restart")
        if _threads_of(blueprint) != _threads_of(now):
            raise InputError(
                "runtime: changing the gateway's place, threads or way of waiting takes a restart"
            )
        return blueprint

    async def _hand_over(self, blueprint: Blueprint, application: Application) -> None:
        old = self.front
        new = Front(blueprint, old.hub)
        try:
            await new.roster.start()
            async with asyncio.timeout(CATCH_UP_S):
                while blueprint.cluster and _engines_of(old) - _engines_of(new):
                    await asyncio.sleep(0.01)
        except BaseException as error:
            await new.stop()
            if isinstance(error, TimeoutError):
                raise EngineError("not every engine has taken the application") from None
            raise
        self._retiring.append(old)
        new.take_over(self._retiring)
        self.front, self._application_id = new, application.id
        self._tasks.start(self._retire(old))

    async def _retire(self, front: Front) -> None:
        await front.roster.retire()
        await front.stop()
        self._retiring.remove(front)

    async def _follow(self, registry: "Registry") -> None:
        while True:
            application = await registry.next_application()
            async with self._turn:
                try:
                    if application.id != self._application_id:
                        await self._hand_over(self._successor_of(application.tables), application)
                except (InputError, PolicyError, EngineError) as error:
                    log(f"the application in ZooKeeper cannot be served here: {error}")


def _threads_of(blueprint: Blueprint) -> tuple[Any, ...]:
    return blueprint.is_embedded, blueprint.front_threads, blueprint.front_runtime.waiting


def _engines_of(front: Front) -> set[str]:
    return {member.node.address for member in front.roster.members.values() if member.is_serving}
