"""Starts and ends a node's worker processes as its engine asks, and tells the engine when one dies."""

import asyncio
import os
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from tailtwin.model.errors import EngineError, InputError
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End, new_channel
from tailtwin.real.children import Child
from tailtwin.real.engine import Engine
from tailtwin.real.hub import Hub, Peer
from tailtwin.real.launcher import run_launcher
from tailtwin.real.processes import cpu_time_ns


class Process(NamedTuple):
    service: str
    pid: int
    pidfd: int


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
        self._talk = ThreadPoolExecutor(1)  # to the launcher, which answers one request at a time
        self._launcher: Child | None = None
        self._starting: dict[Peer, asyncio.Future[bool]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._ended_cpu_ns = 0
        self._has_stopped = False

    async def start(self) -> None:
        await self._in_turn(self._running_launcher)
        first = [await self._launch(pool, thread) for thread, pool in enumerate(self.engine.first_threads())]
        if not all(await asyncio.gather(*first)):
            raise EngineError("a worker died as it started")

    async def stop(self) -> None:
        """When it returns, every worker is gone."""
        self._has_stopped = True
        await self._in_turn(self._end_all)

    def cpu_ns(self) -> int:
        pids = [process.pid for process in self.processes.values()]
        pids += [self._launcher.process.pid] if self._launcher else []
        return self._ended_cpu_ns + sum(map(cpu_time_ns, pids))

    def on_launch(self, pool: int, thread: int) -> None:
        self._soon(self._launch_or_fail, pool, thread)

    def on_ready(self, peer: Peer) -> None:
        self._from_any_thread(self._settle, peer, True)

    def on_closed(self, peer: Peer) -> None:
        self._soon(self._bury, peer)

    def on_traceback(self, function: str, traceback: str) -> None:
        self.errors.setdefault(function, traceback)
        self._from_any_thread(self._log, f"the handler of {function} raised:\n{traceback}")

    async def _launch(self, pool: int, thread: int) -> asyncio.Future[bool]:
        """Returns a future of whether the worker became ready."""
        try:
            ours, theirs = new_channel(self._group.runtime.channel)
            try:
                pid = await self._in_turn(self._fork, pool, theirs)
                pidfd = os.pidfd_open(pid)
            except BaseException:
                ours.close()
                raise
            finally:
                theirs.close()
        except OSError as error:
            raise EngineError(f"a worker of {self._services[pool]} cannot be started: {error}") from None
        peer = Peer()
        peer.on_closed = self.on_closed
        self.processes[peer] = Process(self._services[pool], pid, pidfd)
        ready = self._starting[peer] = self._loop.create_future()
        self._loop.add_reader(pidfd, self._on_death, peer)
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
        self._loop.remove_reader(self.processes[peer].pidfd)
        with self._hub:
            peer.close()

    async def _bury(self, peer: Peer) -> None:
        self._settle(peer, False)
        process = self.processes[peer]
        self._loop.remove_reader(process.pidfd)
        code, cpu_ns = await self._in_turn(self._end, process.pid)
        os.close(self.processes.pop(peer).pidfd)
        self._ended_cpu_ns += cpu_ns
        if peer.number >= 0:  # The dispatcher did not order it.
            self.lost_workers += 1
            self._log(f"a worker of {process.service} (pid {process.pid}) was lost, with status {code}")

    def _settle(self, peer: Peer, is_ready: bool) -> None:
        if ready := self._starting.pop(peer, None):
            ready.set_result(is_ready)

    def _running_launcher(self) -> Child:
        if self._launcher is None or self._launcher.process.poll() is not None:
            blueprint = self._blueprint
            self._launcher = Child(run_launcher, blueprint, self._node, os.getpid(), fds=blueprint.shared_fds)
            self._launcher.reply()
        return self._launcher

    def _fork(self, pool: int, end: End) -> int:
        launcher = self._running_launcher()
        launcher.send("launch", pool, end.medium)
        with socket.socket(fileno=os.dup(launcher.connection.fileno())) as carrier:
            socket.send_fds(carrier, [b"."], end.fds)
        return launcher.reply()

    def _end(self, pid: int) -> tuple[int, int]:
        with suppress(EngineError):  # A launcher that has died took its workers with it.
            return self._launcher.ask("end", pid) if self._launcher else (0, 0)
        return -9, 0

    def _end_all(self) -> None:
        if self._launcher is not None:
            with suppress(EngineError):
                self._launcher.ask("end_all")
            self._launcher.end()

    def _in_turn(self, job: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        return self._loop.run_in_executor(self._talk, job, *arguments)

    def _soon(self, job: Callable[..., Any], *arguments: Any) -> None:
        def begin() -> None:
            if self._has_stopped:
                return
            task = self._loop.create_task(job(*arguments))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self._from_any_thread(begin)

    def _from_any_thread(self, job: Callable[..., Any], *arguments: Any) -> None:
        if not self._has_stopped:
            self._loop.call_soon_threadsafe(job, *arguments)

    def _log(self, text: str) -> None:
        if self._blueprint.logs:
            print(f"tailtwin: {text}", file=sys.stderr, flush=True)
