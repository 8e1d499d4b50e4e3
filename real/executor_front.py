"""The first process of a system of executors. It takes no calls: it starts, watches and replaces them."""

import asyncio
import os
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.goals import Goal
from tailtwin.policies.tally import Tally
from tailtwin.real.background import Tasks
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End
from tailtwin.real.children import Child
from tailtwin.real.executor_process import CoreReading, Seat, run_executor
from tailtwin.real.front import Front
from tailtwin.real.guard import Totals
from tailtwin.real.listening import url_of
from tailtwin.real.processes import cpu_time_ns
from tailtwin.real.roster import DRAIN_CHECK_S
from tailtwin.real.shared_table import SharedTable
from tailtwin.real.status import PoolStatus, Status

WATCH_S = 0.25
PATIENCE_S = 1  # when serving: an executor that is busy for longer is shown as it last was
RESTART_PAUSE_S = 1


def new_front(blueprint: Blueprint) -> Front:
    return ExecutorFront(blueprint) if blueprint.has_executors else Front(blueprint)


class Occupant:
    """The process that is a core's executor, until it dies."""

    def __init__(self, blueprint: Blueprint, seat: Seat) -> None:
        self.child = Child(run_executor, blueprint, seat, os.getpid(), fds=[blueprint.joins_fd, *seat.fds])
        self.pid = self.child.process.pid
        self.has_policies = False  # those that have been swapped in
        self.answers: dict[str, Any] = {}  # the latest, by topic
        self._talk = ThreadPoolExecutor(1)
        self._asked: dict[str, asyncio.Task[None]] = {}
        self.started = asyncio.get_running_loop().run_in_executor(self._talk, self.child.reply)

    def ask(self, method: str, *arguments: Any) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().run_in_executor(self._talk, self.child.ask, method, *arguments)

    async def refresh(self, topic: str, question: Sequence[Any], patience_s: float | None) -> None:
        """One that is in a long task keeps its last answer for now."""
        if topic not in self._asked or self._asked[topic].done():
            self._asked[topic] = asyncio.create_task(self._note_answer(topic, question))
        await asyncio.wait([self._asked[topic]], timeout=patience_s)

    async def death(self) -> None:
        loop, died, pidfd = asyncio.get_running_loop(), asyncio.Event(), os.pidfd_open(self.pid)
        loop.add_reader(pidfd, died.set)
        try:
            await died.wait()
        finally:
            loop.remove_reader(pidfd)
            os.close(pidfd)

    async def _note_answer(self, topic: str, question: Sequence[Any]) -> None:
        with suppress(EngineError):
            self.answers[topic] = await self.ask(*question)


class ExecutorFront(Front):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self._runtime = blueprint.deployment.groups[0].runtime
        self._table = SharedTable(self._runtime, len(blueprint.deployment.service_of))
        self._occupants: list[Occupant] = []
        self._last_readings: list[CoreReading] = []  # of those that have died
        self._readings: list[CoreReading] = []
        self._tasks = Tasks()
        self._lost = self._lost_cpu_ns = 0

    async def start(self, server: socket.socket | None = None, clients: Sequence[End] = ()) -> None:
        self._server, self._clients, self._url = server, list(clients), url_of(server) if server else None
        self._occupants = [self._occupant(core) for core in range(self._runtime.cores)]
        await asyncio.gather(*[occupant.started for occupant in self._occupants])
        for occupant in self._occupants:
            occupant.has_policies = True
        for core in range(self._runtime.cores):
            self._tasks.start(self._keep_occupied(core))
        self._tasks.start(self._kill_the_stuck())

    async def drain(self) -> None:
        if self._server is not None:
            self._server.close()
        self._server = None
        await self.ask_nodes("drain")
        while any(await self.ask_nodes("has_clients")) or not await self.is_idle():
            await asyncio.sleep(DRAIN_CHECK_S)

    async def stop(self) -> None:
        await self._tasks.cancel()
        for occupant in self._occupants:
            occupant.child.process.kill()
        for occupant in self._occupants:
            occupant.child.process.wait()

    async def is_idle(self) -> bool:
        return self._table.is_empty and all(await self.ask_nodes("is_idle")) and self._table.is_empty

    async def cpu_ns(self) -> int:
        """Work that was slept through counts as if it had been done."""
        living_ns = sum(cpu_time_ns(occupant.pid) for occupant in self._occupants)
        return living_ns + self._lost_cpu_ns + self._table.slept_ns + time.process_time_ns()

    async def ask_nodes(self, method: str, *arguments: Any) -> list[Any]:
        """Each executor answers as a node would."""
        if method == "reading":
            return [reading.node for reading in self._readings]
        return await _ask_each(self._occupants, method, *arguments)

    async def status(self) -> Status:
        living: list[CoreReading] = await self._latest("reading", "reading")
        self._readings = readings = living + self._last_readings
        status, requests = await super().status(), Tally(self.gateway.tally.names)
        for reading in readings:
            requests.add(reading.requests)
        status.requests = requests.requests(sum(reading.offered for reading in readings))
        status.latency_us, status.url, status.cores = requests.latency(), self._url, self._runtime.cores
        status.connections = sum(reading.connections for reading in living)
        status.pools, status.lost_workers = self._pools(), self._lost
        return status

    async def _health(self) -> tuple[int, bytes]:
        return 200, b"ok\n"  # An executor has asked.

    async def _latest(self, topic: str, *question: Any) -> list[Any]:
        occupants = [occupant for occupant in self._occupants if occupant.has_policies]
        patience_s = PATIENCE_S if self._url else None
        await asyncio.gather(*[occupant.refresh(topic, question, patience_s) for occupant in occupants])
        return [occupant.answers[topic] for occupant in occupants if topic in occupant.answers]

    async def _ask_totals(self, goals: list[Goal]) -> list[list[Totals]]:
        return await self._latest(repr(goals), "totals", goals)

    async def _ask_keepers(self, method: str, *arguments: Any) -> list[Any]:
        if not arguments:
            return await self._latest(method, "ask_keeper", method)
        return await self.roster.lineage.step(self._ask_those_with_policies, method, *arguments)

    async def _ask_those_with_policies(self, *question: Any) -> list[Any]:
        occupants = [occupant for occupant in self._occupants if occupant.has_policies]
        answers = await _ask_each(occupants, *question)
        for occupant in occupants:
            occupant.answers.pop("faults", None)
        return answers

    def _pools(self) -> dict[str, PoolStatus]:
        """Every executor is a worker of every service."""
        services = list(self.blueprint.deployment.service_of.values())
        pids = [occupant.pid for occupant in self._occupants]
        pools = {service: PoolStatus(len(pids), 0, 0, pids) for service in services}
        for function, is_queued in self._table.census():
            pools[services[function]].queued += is_queued
            pools[services[function]].running += not is_queued
        return pools

    def _occupant(self, core: int) -> Occupant:
        takes_http = self._server is not None and core < self._runtime.dispatchers
        server_fd = self._server.fileno() if self._server and takes_http else None
        ours, theirs = Pipe()
        with theirs:
            seat = Seat(core, self._table.fds, server_fd, self._clients[core : core + 1], theirs.fileno())
            occupant = Occupant(self.blueprint, seat)
        asyncio.get_running_loop().add_reader(ours, self._on_page_request, ours)
        return occupant

    def _on_page_request(self, line: Connection) -> None:
        async def answer(path: bytes) -> None:
            page = await self.pages[path]()
            with suppress(OSError):
                line.send(page)

        try:
            self._tasks.start(answer(line.recv()))
        except (EOFError, OSError):  # Its executor has died.
            asyncio.get_running_loop().remove_reader(line)

    async def _keep_occupied(self, core: int) -> None:
        while True:
            dead = self._occupants[core]
            with suppress(ProcessLookupError):
                await dead.death()
            self._table.bury(core)
            self._lost += 1
            self._lost_cpu_ns += cpu_time_ns(dead.pid)
            status = dead.child.process.wait()
            self.roster.log(f"the executor of core {core} (pid {dead.pid}) was lost, with status {status}")
            if core < len(self._clients):
                # No ring breaks as a connection does, so the load generator would wait for ever.
                os._exit(status if status > 0 else 128 - status)
            if "reading" in dead.answers:
                self._last_readings.append(dead.answers["reading"])
            self._occupants[core] = self._occupant(core)
            try:
                await self._occupants[core].started
                await self.roster.lineage.hand_over(self._occupants[core].ask)
                self._occupants[core].has_policies = True
            except (EngineError, InputError, PolicyError) as error:
                self.roster.log(f"the executor of core {core} cannot be started: {error}")
                self._occupants[core].child.process.kill()
                await asyncio.sleep(RESTART_PAUSE_S)

    async def _kill_the_stuck(self) -> None:
        while True:
            await asyncio.sleep(WATCH_S)
            for core in self._table.stuck_cores(time.monotonic_ns() - self.blueprint.epoch_ns):
                self._occupants[core].child.process.kill()


async def _ask_each(occupants: Sequence[Occupant], method: str, *arguments: Any) -> list[Any]:
    """One that dies meanwhile is left out."""
    asked = [occupant.ask(method, *arguments) for occupant in occupants]
    answers = await asyncio.gather(*asked, return_exceptions=True)
    for answer in answers:
        if isinstance(answer, Exception) and not isinstance(answer, EngineError):
            raise answer
    return [answer for answer in answers if not isinstance(answer, EngineError)]
