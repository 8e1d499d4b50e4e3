"""A launcher as its engine sees it. One in a sandbox has other pids, and is not to be trusted."""

import asyncio
import os
import re
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tailtwin.model.errors import EngineError
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End
from tailtwin.real.children import Child
from tailtwin.real.launcher import run_launcher, run_sandboxed_launcher
from tailtwin.real.processes import cpu_time_ns
from tailtwin.real.sandbox import Sandbox


class Forked(NamedTuple):
    pid: int
    pidfd: int
    inner_pid: int  # as its launcher knows it


class RemoteLauncher:
    """It is started again if it has died."""

    def __init__(self, blueprint: Blueprint, node: int, sandboxed: str | None = None) -> None:
        """It launches all of a node's services, or the one that is `sandboxed`."""
        self._blueprint, self._node, self._service = blueprint, node, sandboxed
        self._sandbox = None if sandboxed is None else Sandbox(blueprint, sandboxed)
        self._talk = ThreadPoolExecutor(1)  # It answers one request at a time, and dies with this thread.
        self._child: Child | None = None

    async def start(self) -> None:
        await self._in_turn(self._running)

    async def fork(self, pool: int, end: End) -> Forked:
        return await self._in_turn(self._fork, pool, end)

    async def end(self, worker: Forked) -> tuple[int, int]:
        """Returns its exit code and the CPU time that it used."""
        with suppress(EngineError):  # A launcher that has died took its workers with it.
            if self._child is not None:
                return await self._in_turn(self._child.ask, "end", worker.inner_pid)
        return -signal.SIGKILL, 0

    async def stop(self) -> None:
        await self._in_turn(self._stop)
        self._talk.shutdown(wait=False)

    def cpu_ns(self) -> int:
        return cpu_time_ns(self._child.process.pid) if self._child else 0

    def _in_turn(self, job: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().run_in_executor(self._talk, job, *arguments)

    def _running(self) -> Child:
        if self._child is None or self._child.process.poll() is not None:
            self._child = self._start_in(self._sandbox) if self._sandbox else self._start()
        return self._child

    def _start(self) -> Child:
        blueprint = self._blueprint
        child = Child(run_launcher, blueprint, self._node, os.getpid(), fds=blueprint.shared_fds)
        child.reply()
        return child

    def _start_in(self, sandbox: Sandbox) -> Child:
        arguments = sandbox.blueprint, self._node, self._service, sandbox.memory_bytes, sandbox.has_joins
        fds = [self._blueprint.joins_fd] * sandbox.has_joins
        try:
            child = Child(run_sandboxed_launcher, *arguments, fds=fds, sandbox=sandbox)
            child.reply()
        except EngineError as error:
            raise EngineError(f"the sandbox of {self._service} cannot be started: {error}") from None
        return child

    def _fork(self, pool: int, end: End) -> Forked:
        child = self._running()
        child.send("launch", pool, end.medium)
        with socket.socket(fileno=os.dup(child.connection.fileno())) as carrier:
            socket.send_fds(carrier, [b"."], end.fds)
            inner_pid = child.reply()
            child.send("send_pidfd", inner_pid)
            pidfds = socket.recv_fds(carrier, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]
            child.reply()
        described = "".join(Path(f"/proc/self/fdinfo/{fd}").read_text() for fd in pidfds)
        if not (pid := re.search(r"^Pid:\s*(\d+)", described, re.MULTILINE)):
            raise EngineError("its launcher gave no process")
        return Forked(int(pid[1]), pidfds[0], inner_pid)

    def _stop(self) -> None:
        if self._child is not None:
            with suppress(EngineError):
                self._child.ask("end_all")
            self._child.end()
