"""The first process of a live system. It has the gateway, and starts and stops all the rest."""

import asyncio
import math
import os
import socket
import time
from collections.abc import Sequence
from typing import Any

from tailtwin.model.goals import Goal
from tailtwin.model.result import Calls, ThreadingUse
from tailtwin.model.units import SECOND
from tailtwin.policies.tally import Tally
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End, new_channel, shared_memory
from tailtwin.real.gateway import Gateway
from tailtwin.real.guard import Totals, totals_of
from tailtwin.real.hub import Hub, Peer
from tailtwin.real.joins import JOINS_BYTES
from tailtwin.real.keeper import Keeper
from tailtwin.real.listening import Listener, Pages
from tailtwin.real.log_process import LogProcess
from tailtwin.real.nodes import Node, NodeReading, RemoteNode, invoke, start_threads
from tailtwin.real.processes import cpu_time_ns
from tailtwin.real.status import PoolStatus, Status
from tailtwin.real.store import new_store_memory
from tailtwin.real.swapping import Swapper

DRAIN_CHECK_S = 0.005


class Front:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        blueprint.joins_fd = shared_memory(JOINS_BYTES)
        blueprint.store = new_store_memory()
        deployment = blueprint.deployment
        runtime = deployment.groups[0].runtime if blueprint.is_embedded else deployment.runtime
        self.hub = Hub(blueprint.front_threads, runtime.waiting, runtime.spin, blueprint.epoch_ns)
        if blueprint.marks:
            self.hub.record(blueprint.marks)
        self.gateway = Gateway(self.hub, deployment, blueprint.max_backlog)
        self._keeper = Keeper(self.hub, {"balancer": self.gateway}, {"balancer": deployment.balancer})
        self.swapper = Swapper(deployment, blueprint.epoch_ns, self._ask_keepers, self._ask_totals)
        self.swap = self.swapper.swap
        self.nodes: list[Node | RemoteNode] = []
        self.pages: Pages = {b"/healthz": self._health, b"/metrics": self._metrics}
        self.node_lost = asyncio.Event()
        self._listener: Listener | None = None
        settings = deployment.scenario.logbook
        self.log = None if settings is None else LogProcess(blueprint, settings)

    async def start(self, server: socket.socket | None = None, clients: Sequence[End] = ()) -> None:
        """Returns once every pool has its first workers. `clients` speak messages, and not HTTP."""
        blueprint = self.blueprint
        with self.hub:
            if blueprint.is_embedded:
                self._embed_node()
            else:
                for index in range(len(blueprint.cpus)):
                    self._add_remote_node(index)
            for end in [*clients, self.log.client] if self.log else clients:
                Peer().open(self.gateway, end)
        start_threads(self.hub, lambda thread: blueprint.io_cpus(0, thread * blueprint.is_embedded))
        log = [self.log.start(self.node_lost.set)] if self.log else []
        await asyncio.gather(*[node.start() for node in self.nodes], *log)
        if server is not None:
            self._listener = Listener(server, self.gateway, blueprint.deployment, self.pages)

    async def drain(self) -> None:
        """Take nothing new, and return when all that was taken has ended. Every call has a deadline."""
        if self._listener:
            self._listener.drain()
        while (self._listener and self._listener.clients) or not await self.is_idle():
            await asyncio.sleep(DRAIN_CHECK_S)

    async def stop(self) -> None:
        await asyncio.gather(*[node.stop() for node in self.nodes])
        if self.log:
            await self.log.stop()

    async def is_idle(self) -> bool:
        return all(await self.ask_nodes("is_idle")) and not self.gateway.calls_in_flight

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
        return await asyncio.gather(*[node.ask(method, *arguments) for node in self.nodes])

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
        return [own, *await self.ask_nodes("ask_keeper", method, *arguments), *log]

    async def _health(self) -> tuple[int, bytes]:
        return 200, b"ok\n"

    async def _metrics(self) -> tuple[int, bytes]:
        from tailtwin.real.metrics import metrics_page  # Other runs start sooner without its library.

        return 200, metrics_page(await self.status())

    def _embed_node(self) -> None:
        node = Node(self.hub, self.blueprint, 0)
        node.engine.gateway, peer = self.hub.local_peers()
        self.gateway.add_node(0, [peer])
        self.nodes.append(node)

    def _add_remote_node(self, index: int) -> None:
        """Each thread at either end gets a connection of its own."""
        threads = len(self.hub.threads)
        count = threads * math.ceil(self.blueprint.deployment.group_of(index).runtime.io_threads / threads)
        relays = bool(self.blueprint.deployment.group_of(index).mid_tier)  # Its leaves' answers come apart.
        ours, theirs = zip(*[new_channel("tcp") for _ in range(count + relays)], strict=True)
        self.nodes.append(RemoteNode(self.blueprint, index, theirs))
        peers = [Peer() for _ in ours]
        self.gateway.add_node(index, peers[:count])
        peers[-1].number = index
        loop = asyncio.get_running_loop()
        for peer, end in zip(peers, ours, strict=True):
            peer.on_closed = lambda _: loop.call_soon_threadsafe(self.node_lost.set)
            peer.open(self.gateway, end)


def _summed(by_node: list[dict[str, PoolStatus]]) -> dict[str, PoolStatus]:
    totals: dict[str, PoolStatus] = {}
    for pools in by_node:
        for service, pool in pools.items():
            total = totals.setdefault(service, PoolStatus(0, 0, 0, []))
            for name in PoolStatus.__struct_fields__:
                setattr(total, name, total[name] + pool[name])
    return totals
