"""The first process of a live system. It has the gateway, and starts and stops all the rest."""

import asyncio
import os
import socket
import time
from collections.abc import Sequence
from typing import Any

from tailtwin.model.errors import InputError
from tailtwin.model.goals import Goal
from tailtwin.model.result import Calls, ThreadingUse
from tailtwin.model.units import SECOND
from tailtwin.policies.tally import Tally
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End, shared_memory
from tailtwin.real.gateway import Gateway
from tailtwin.real.guard import Totals, totals_of
from tailtwin.real.hub import Hub, Peer
from tailtwin.real.joins import JOINS_BYTES
from tailtwin.real.keeper import Keeper
from tailtwin.real.listening import Listener, Pages
from tailtwin.real.local_nodes import LocalNodes
from tailtwin.real.log_process import LogProcess
from tailtwin.real.nodes import NodeReading, invoke, start_threads
from tailtwin.real.processes import cpu_time_ns
from tailtwin.real.roster import DRAIN_CHECK_S, Roster
from tailtwin.real.status import PoolStatus, Status
from tailtwin.real.store import new_store_memory
from tailtwin.real.swapping import Swapper


class Front:
    def __init__(self, blueprint: Blueprint, hub: Hub | None = None) -> None:
        """With the `hub` of another, it is to take that one's place."""
        self.blueprint = blueprint
        blueprint.joins_fd = shared_memory(JOINS_BYTES)
        blueprint.store = blueprint.store or new_store_memory()
        deployment, runtime = blueprint.deployment, blueprint.front_runtime
        self.hub = hub or Hub(blueprint.front_threads, runtime.waiting, runtime.spin, blueprint.epoch_ns)
        if blueprint.marks:
            self.hub.record(blueprint.marks)
        with self.hub:
            self.hub.set_roles_aside()
            self.roster = _new_roster(blueprint, self.hub)
        self.gateway = self.roster.gateway
        deciders, chosen = {"balancer": self.gateway}, {"balancer": deployment.balancer}
        if self.roster.fleets:
            deciders["scaler"] = self.roster.fleets
            chosen["scaler"] = deployment.scaled_groups[0].policies["scaler"]
        self._keeper = Keeper(self.hub, deciders, chosen)
        self.swapper = Swapper(deployment, blueprint.epoch_ns, self._ask_keepers, self._ask_totals)
        self.swap = self.swapper.swap
        self.pages: Pages = {b"/healthz": self._health, b"/metrics": self._metrics}
        self.log_lost = asyncio.Event()
        self._grpc: Any = None
        self._listener: Listener | None = None
        settings = deployment.scenario.logbook
        self.log = None if settings is None else LogProcess(blueprint, settings)

    async def start(self, server: socket.socket | None = None, clients: Sequence[End] = ()) -> None:
        """Returns once every pool has its first workers. `clients` speak messages, and not HTTP."""
        blueprint = self.blueprint
        start_threads(self.hub, lambda thread: blueprint.io_cpus(0, thread * blueprint.is_embedded))
        log = [self.log.start(self.log_lost.set)] if self.log else []
        await asyncio.gather(self.roster.start(), *log)
        # The log may already be calling unfinished workflows again, which must not come before the workers.
        self._open_clients([*clients, self.log.client] if self.log else clients)
        self.roster.take_charge()
        if server is not None:
            if blueprint.grpc_port is not None:
                self._grpc = _grpc_gateway()(self.gateway, blueprint.deployment)
                await self._grpc.start(server.getsockname()[0], blueprint.grpc_port)
            self._listener = Listener(server, self.gateway, blueprint.deployment, self.pages)

    def take_over(self, before: list["Front"]) -> None:
        """The last of them has the clients; the others are still draining."""
        old, deployment = before[-1], self.blueprint.deployment
        self._listener, self._grpc, self.roster.ledger = old._listener, old._grpc, old.roster.ledger
        with self.hub:
            self.gateway.count_on_from([front.gateway for front in before])
            for door in filter(None, (self._listener, self._grpc)):
                door.route_to(self.gateway, deployment)
        if self._listener:
            self._listener.pages = self.pages
        old.roster.is_in_charge = False
        self.roster.take_charge()

    def inject_faults(self, start_ns: int) -> None:
        assert isinstance(self.roster, LocalNodes)
        self.roster.inject_faults(start_ns)

    async def drain(self) -> None:
        """Take nothing new, and return when all that was taken has ended. Every call has a deadline."""
        if self._listener:
            self._listener.drain()
        if self._grpc:
            await self._grpc.drain()
        while self._listener and self._listener.clients:
            await asyncio.sleep(DRAIN_CHECK_S)
        await self.roster.retire()

    async def stop(self) -> None:
        await self.swapper.stop()
        await self.roster.stop()
        with self.hub:
            self.hub.forget(self.gateway)
        self._keeper.stop()
        os.close(self.blueprint.joins_fd)
        if self.log:
            await self.log.stop()

    async def is_idle(self) -> bool:
        return await self.roster.is_idle()

    async def cpu_ns(self) -> int:
        log_ns = cpu_time_ns(self.log.child.process.pid) if self.log else 0
        return (
            log_ns
            + sum(await self.ask_nodes("cpu_ns"))
            + (0 if self.blueprint.is_embedded else time.process_time_ns())
        )

    async def transcripts(self) -> list[Any]:
        return await self.ask_nodes("transcript")

    async def ask_nodes(self, method: str, *arguments: Any) -> list[Any]:
        return await self.roster.ask(method, *arguments)

    async def status(self) -> Status:
        deployment, gateway = self.blueprint.deployment, self.gateway
        readings: list[NodeReading] = await self.ask_nodes("reading")
        functions, requests = Tally(gateway.tally.names), Tally(gateway.tally.names)
        for reading in readings:
            functions.add(reading.counts)
        with self.hub:
            counts, offered = gateway.tally.counts(), gateway.offered
        requests.add(counts)
        log = await self.log.ask("status") if self.log else None
        faults = (await self.swapper.faults()).values()
        return Status(
            log=log,
            pid=os.getpid(),
            url=self._listener.url if self._listener else None,
            grpc=self._grpc and self._grpc.address,
            nodes=self.roster.status(),
            uptime_s=(time.monotonic_ns() - self.blueprint.epoch_ns) / SECOND,
            preset=deployment.runtime.preset,
            cores=len({cpu for cpus in self.blueprint.cpus for cpu in cpus}),
            cpu_s=await self.cpu_ns() / SECOND,
            policies=await self.swapper.names(),
            swaps=list(self.swapper.history),
            requests=requests.requests(offered),
            calls=Calls(
                *[sum(reading.calls[name] for reading in readings) for name in Calls.__struct_fields__]
            ),
            latency_us=requests.latency(),
            functions=functions.functions(),
            pools=_summed([reading.pools for reading in readings]),
            connections=len(self._listener.clients) if self._listener else 0,
            threading=ThreadingUse.summed([reading.threading for reading in readings if reading.threading]),
            lost_workers=sum(reading.lost_workers for reading in readings),
            errors={name: text for reading in readings for name, text in reading.errors.items()},
            faults=list(filter(None, faults)),
        )

    async def _ask_totals(self, goals: list[Goal]) -> list[list[Totals]]:
        return [[totals_of(self.gateway, goal) for goal in goals]]

    async def _ask_keepers(self, method: str, *arguments: Any) -> list[Any]:
        own = await invoke(self._keeper, method, arguments)
        log = [await self.log.ask("ask_keeper", method, *arguments)] if self.log else []
        if arguments:
            return [own, *await self.roster.lineage.step(self.ask_nodes, method, *arguments), *log]
        return [own, *await self.ask_nodes("ask_keeper", method), *log]

    def _open_clients(self, ends: Sequence[End]) -> None:
        with self.hub:
            for end in ends:
                Peer().open(self.gateway, end)

    async def _health(self) -> tuple[int, bytes]:
        if unserved := self.roster.unserved():
            return 503, f"no engine serves {', '.join(unserved)}\n".encode()
        return 200, b"ok\n"

    async def _metrics(self) -> tuple[int, bytes]:
        from tailtwin.real.metrics import metrics_page  # Other runs start sooner without its library.

        return 200, metrics_page(await self.status())


def _new_roster(blueprint: Blueprint, hub: Hub) -> Roster:
    """With its gateway."""
    if blueprint.cluster:
        from tailtwin.real.far_nodes import FarNodes, with_spare_slots  # Other runs start sooner without it.

        deployment = with_spare_slots(blueprint.deployment)
        return FarNodes(
            blueprint, Gateway(hub, deployment, blueprint.max_backlog), deployment, blueprint.cluster
        )
    gateway = Gateway(hub, blueprint.deployment, blueprint.max_backlog)
    return Roster(blueprint, gateway) if blueprint.is_embedded else LocalNodes(blueprint, gateway)


def _grpc_gateway() -> Any:
    try:
        from tailtwin.real.grpc_gateway import GrpcGateway
    except ImportError:
        raise InputError("--grpc-port needs grpcio, which is in tailtwin's extra `grpc`") from None
    return GrpcGateway


def _summed(by_node: list[dict[str, PoolStatus]]) -> dict[str, PoolStatus]:
    totals: dict[str, PoolStatus] = {}
    for pools in by_node:
        for service, pool in pools.items():
            total = totals.setdefault(service, PoolStatus(0, 0, 0, []))
            for name in PoolStatus.__struct_fields__:
                setattr(total, name, total[name] + pool[name])
    return totals
