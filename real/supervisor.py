"""Starts and ends a node's worker processes as its engine asks, and tells the engine when one dies."""

import asyncio
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from tailtwin.model.errors import EngineError, InputError
from tailtwin.model.languages import PLATFORM_KEYS, language_of
from tailtwin.real.background import Tasks, log
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import new_channel
from tailtwin.real.engine import Engine
from tailtwin.real.hub import Hub, Peer
from tailtwin.real.launching import Forked, RemoteLauncher
from tailtwin.real.mid_tier import new_crew
from tailtwin.real.processes import cpu_time_ns

START_S = 60  # for a worker to say that it is ready


class Process(NamedTuple):
    service: str
    launcher: RemoteLauncher
    forked: Forked


class Supervisor:
    """It runs on the process's asyncio loop; I/O threads reach it through the `on_` methods."""

    def __init__(self, hub: Hub, blueprint: Blueprint, node: int) -> None:
        self.engine = Engine(hub, blueprint.deployment, node, self, blueprint.max_queue, blueprint.transcribe)
        self.processes: dict[Peer, Process] = {}
        self.errors: dict[str, str] = {}
        self.lost_workers = 0
        self._hub, self._blueprint, self._node = hub, blueprint, node
        self._group = blueprint.deployment.group_of(node)
        self._services = list(self._group.pools)
        self._loop = asyncio.get_running_loop()
        if self._group.runtime.isolation == "sandbox":
            self._launchers = [RemoteLauncher(blueprint, node, service) for service in self._services]
        else:
            self._launchers = [RemoteLauncher(blueprint, node)] * len(self._services)
        self._programs = {
            blueprint.deployment.service_of[name]
            for name, function in blueprint.deployment.scenario.functions.items()
            if language_of(function.handler) in PLATFORM_KEYS
        }
        self._crew = new_crew(self.engine, blueprint, node) if self._group.mid_tier else None
        self._starting: dict[Peer, asyncio.Future[bool]] = {}
        self._tasks = Tasks()
        self._ended_cpu_ns = 0
        self._stopping: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await asyncio.gather(*[launcher.start() for launcher in set(self._launchers)])
        if self._crew:
            self._crew.start()
        first = [
            (pool, await self._launch(pool, thread))
            for thread, pool in enumerate(self.engine.first_threads())
            if self._services[pool] not in self._group.mid_tier
        ]
        for pool, is_ready in first:
            if not await is_ready:
                raise EngineError(f"a worker of {self._services[pool]} ended or stalled as it started")

    async def stop(self) -> None:
        """When it returns, every worker is gone."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    def cpu_ns(self) -> int:
        workers_ns = sum(cpu_time_ns(process.forked.pid) for process in self.processes.values())
        return self._ended_cpu_ns + workers_ns + sum(launcher.cpu_ns() for launcher in set(self._launchers))

    def on_launch(self, pool: int, thread: int) -> None:
        self._soon(self._launch_or_fail, pool, thread)

    def on_ready(self, peer: Peer) -> None:
        self._from_any_thread(self._settle, peer, True)

    def on_closed(self, peer: Peer) -> None:
        self._soon(self._bury, peer)

    def on_traceback(self, function: str, traceback: str) -> None:
        self.errors.setdefault(function, traceback)
        self._from_any_thread(self._log, f"the handler of {function} raised:\n{traceback}")

    async def _stop(self) -> None:
        await asyncio.gather(*[launcher.stop() for launcher in set(self._launchers)])
        await self._tasks.cancel()
        for peer in list(self.processes):
            self._settle(peer, False)
            self._on_death(peer)
            os.close(self.processes.pop(peer).forked.pidfd)

    async def _launch(self, pool: int, thread: int) -> asyncio.Future[bool]:
        """Returns a future of whether the worker became ready."""
        service, launcher = self._services[pool], self._launchers[pool]
        try:
            ours, theirs = new_channel("stream" if service in self._programs else self._group.runtime.channel)
            try:
                forked = await launcher.fork(pool, theirs)
            except BaseException:
                ours.close()
                raise
            finally:
                theirs.close()
        except OSError as error:
            raise EngineError(f"a worker of {service} cannot be started: {error}") from None
        peer = Peer()
        peer.on_closed = self.on_closed
        peer.is_unmarked = service in self._programs or self._group.runtime.isolation == "sandbox"
        self.processes[peer] = Process(service, launcher, forked)
        ready = self._starting[peer] = self._loop.create_future()
        self._loop.add_reader(forked.pidfd, self._on_death, peer)
        patience = self._loop.call_later(START_S, self._on_death, peer)
        ready.add_done_callback(lambda _: patience.cancel())
        with self._hub:
            self.engine.add_worker(thread, peer)
            peer.open(self.engine, ours)
        return ready

    async def _launch_or_fail(self, pool: int, thread: int) -> None:
        try:
            await self._launch(pool, thread)
        except (EngineError, InputError) as error:
            self._log(str(error))
            with self._hub:
                self.engine.fail_launch(thread)

    def _on_death(self, peer: Peer) -> None:
        self._loop.remove_reader(self.processes[peer].forked.pidfd)
        with self._hub:
            peer.close()

    async def _bury(self, peer: Peer) -> None:
        self._settle(peer, False)
        process = self.processes[peer]
        self._loop.remove_reader(process.forked.pidfd)
        code, cpu_ns = await process.launcher.end(process.forked)
        os.close(self.processes.pop(peer).forked.pidfd)
        self._ended_cpu_ns += cpu_ns
        if peer.number >= 0:  # The dispatcher did not order it.
            self.lost_workers += 1
            self._log(
                f"a worker of {process.service} (pid {process.forked.pid}) was lost, with status {code}"
            )

    def _settle(self, peer: Peer, is_ready: bool) -> None:
        if (ready := self._starting.pop(peer, None)) and not ready.cancelled():
            ready.set_result(is_ready)

    def _soon(self, job: Callable[..., Any], *arguments: Any) -> None:
        def begin() -> None:
            if not self._stopping:
                self._tasks.start(job(*arguments))

        self._from_any_thread(begin)

    def _from_any_thread(self, job: Callable[..., Any], *arguments: Any) -> None:
        if not self._stopping:
            self._loop.call_soon_threadsafe(job, *arguments)

    def _log(self, text: str) -> None:
        if self._blueprint.logs:
            log(text)
