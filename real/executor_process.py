"""An executor's process. It has one thread, which answers the first process between two tasks."""

import asyncio
import gc
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from msgspec.structs import replace

from tailtwin.model.goals import Goal
from tailtwin.model.handlers import Handlers
from tailtwin.model.plan import Plan
from tailtwin.model.result import Calls
from tailtwin.policies.tally import Counts
from tailtwin.real.background import log
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End, new_signal
from tailtwin.real.children import Parent
from tailtwin.real.executors import CoreEngine, CoreGateway, Executor
from tailtwin.real.guard import Totals, totals_of
from tailtwin.real.handlers import HandlerWorker
from tailtwin.real.hub import Hub, Peer
from tailtwin.real.joins import Joins
from tailtwin.real.keeper import Keeper
from tailtwin.real.listening import Listener
from tailtwin.real.nodes import NodeReading, allow_most_files, invoke
from tailtwin.real.processes import die_with_parent, name_thread, sharpen_timers
from tailtwin.real.shared_table import SharedTable
from tailtwin.real.store import SharedStore


class Seat(NamedTuple):
    """What the executor of one core takes over."""

    core: int
    table_fds: list[int]
    server_fd: int | None  # for HTTP
    clients: list[End]
    pages_fd: int  # to ask the first process for the pages that are about the whole system

    @property
    def fds(self) -> list[int]:
        clients = [fd for end in self.clients for fd in end.fds]
        return [
            self.pages_fd,
            *self.table_fds,
            *clients,
            *([] if self.server_fd is None else [self.server_fd]),
        ]


class CoreReading(NamedTuple):
    node: NodeReading
    requests: Counts
    offered: int
    connections: int


def run_executor(parent: Parent, blueprint: Blueprint, seat: Seat, front_pid: int) -> None:
    die_with_parent(front_pid)
    name_thread(f"tt-executor{seat.core}")
    for fd in seat.fds:
        os.set_inheritable(fd, False)
    allow_most_files()
    if blueprint.deployment.groups[0].runtime.emulate_cores:
        sharpen_timers()
    else:
        os.sched_setaffinity(0, [blueprint.cpus[0][seat.core]])
    CoreProcess(parent, blueprint, seat).run()


class CoreProcess:
    def __init__(self, parent: Parent, blueprint: Blueprint, seat: Seat) -> None:
        deployment, epoch_ns = blueprint.deployment, blueprint.epoch_ns
        runtime, plan = deployment.groups[0].runtime, Plan(deployment, live=True)
        self._parent, self._blueprint, self._seat = parent, blueprint, seat
        self._server = None if seat.server_fd is None else socket.socket(fileno=seat.server_fd)
        self._listeners: list[Listener] = []
        self._is_listening = False
        self._pages, self._asking_for_a_page = Connection(seat.pages_fd), asyncio.Lock()
        self._errors: dict[str, str] = {}
        handlers = Handlers(deployment.scenario, live=True)
        handlers.store = SharedStore(blueprint.store)
        joins = Joins(blueprint.joins_fd, plan.join_count)
        # Emulated cores outnumber the real ones, so none of them may spin.
        waits = replace(runtime, waiting="block") if runtime.emulate_cores else runtime
        self._worker: Any = HandlerWorker(
            handlers, plan, joins, waits, deployment.scenario.seed, epoch_ns, new_signal()
        )
        self.table = SharedTable(runtime, len(deployment.service_of), seat.table_fds)
        self.hub = Hub(1, runtime.waiting, runtime.spin, epoch_ns)
        if blueprint.marks:
            self.hub.record(blueprint.marks)
            self._worker.record(blueprint.marks)
        self.gateway = CoreGateway(self.hub, deployment, blueprint.max_backlog, self.table)
        self.engine = CoreEngine(self.hub, deployment, self, blueprint.max_queue, self.table, seat.core)
        self.engine.gateway, peer = self.hub.local_peers()
        self.gateway.add_node(0, [peer])
        self._executor = Executor(self.engine, self._worker)
        deciders: Any = dict.fromkeys(("concurrency", "ordering", "placement"), self.engine)
        chosen = {"balancer": deployment.balancer} | deployment.groups[0].policies
        self._keeper = Keeper(self.hub, {"balancer": self.gateway} | deciders, chosen)

    def run(self) -> None:
        gc.freeze()
        self._worker.loop.call_soon(self._start)
        while True:
            # asyncio lets these out of a handler's own tasks, once it has passed them to whoever waits.
            with suppress(SystemExit, KeyboardInterrupt):
                self._worker.run()

    def on_traceback(self, function: str, traceback: str) -> None:
        self._errors.setdefault(function, traceback)
        if self._blueprint.logs:
            log(f"the handler of {function} raised:\n{traceback}")

    def drain(self) -> None:
        if self._server is not None:
            self._server.close()
        self._server = None
        self._listen_or_stop()

    def is_idle(self) -> bool:
        return self.engine.is_idle() and not self.gateway.calls_in_flight

    def has_clients(self) -> bool:
        return any(listener.clients for listener in self._listeners)

    def totals(self, goals: list[Goal]) -> list[Totals]:
        return [totals_of(self.gateway, goal) for goal in goals]

    async def ask_keeper(self, method: str, *arguments: Any) -> Any:
        answer = await invoke(self._keeper, method, arguments)
        self._listen_or_stop()
        return answer

    def reading(self) -> CoreReading:
        engine, gateway = self.engine, self.gateway
        calls = Calls(engine.external_calls, engine.internal_calls)
        node = NodeReading(engine.tally.counts(), calls, {}, self._errors, 0)
        connections = sum(len(listener.clients) for listener in self._listeners)
        return CoreReading(node, gateway.tally.counts(), gateway.offered, connections)

    def _start(self) -> None:
        with self.hub:
            for end in self._seat.clients:
                Peer().open(self.gateway, end)
        self._executor.open()
        self._listen_or_stop()
        asyncio.get_running_loop().add_reader(self._parent.connection, self._hear_parent)
        self._parent.reply()

    def _listen_or_stop(self) -> None:
        """The placement says how many of the dispatcher cores take connections."""
        server = self._server if self._seat.core < self.engine.scheduler.listeners else None
        if server is not None and not self._is_listening:
            self._listeners = [listener for listener in self._listeners if listener.clients]
            pages: Any = {path: partial(self._page, path) for path in (b"/healthz", b"/metrics")}
            self._listeners.append(Listener(server.dup(), self.gateway, self._blueprint.deployment, pages))
        elif server is None and self._is_listening:
            self._listeners[-1].drain()
        self._is_listening = server is not None

    async def _page(self, path: bytes) -> Any:
        async with self._asking_for_a_page:
            self._pages.send(path)
            return await asyncio.to_thread(self._pages.recv)

    def _hear_parent(self) -> None:
        """It asks one thing at a time."""
        self._answering = asyncio.create_task(self._answer(*self._parent.request()))

    async def _answer(self, method: str, arguments: Sequence[Any]) -> None:
        try:
            self._parent.reply(await invoke(self, method, arguments))
        except Exception as error:
            self._parent.reply(error=error)
