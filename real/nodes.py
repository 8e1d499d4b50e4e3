"""A node: an engine with its workers, in the gateway's process or in one of its own."""

import asyncio
import gc
import inspect
import os
import resource
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.result import Calls, ThreadingUse
from tailtwin.policies.deadlock import Waits
from tailtwin.policies.tally import Counts
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End
from tailtwin.real.children import Child, Parent
from tailtwin.real.hub import Hub, Peer
from tailtwin.real.keeper import Keeper
from tailtwin.real.processes import die_with_parent, name_thread
from tailtwin.real.status import PoolStatus
from tailtwin.real.supervisor import Supervisor
from tailtwin.real.threads import run_or_exit
from tailtwin.real.waits import waits_on

GIL_TURN_S = 0.0002  # how long an I/O thread may have to wait for the GIL


class NodeReading(NamedTuple):
    counts: Counts
    calls: Calls
    pools: dict[str, PoolStatus]
    errors: dict[str, str]
    lost_workers: int
    threading: ThreadingUse | None = None


class Node:
    def __init__(self, hub: Hub, blueprint: Blueprint, index: int) -> None:
        self._hub, self._began_cpu_ns = hub, time.process_time_ns()
        self.identity, self.address, self.pid = uuid.uuid4().hex, None, os.getpid()
        self._supervisor = Supervisor(hub, blueprint, index)
        self.engine = self._supervisor.engine
        policies = blueprint.deployment.group_of(index).policies
        kinds = [kind for kind in ("concurrency", "ordering", "threading") if kind in policies]
        self.keeper = Keeper(hub, dict.fromkeys(kinds, self.engine), policies)
        self.start = self._supervisor.start

    async def stop(self) -> None:
        await self._supervisor.stop()
        self.keeper.stop()

    async def ask(self, method: str, *arguments: Any) -> Any:
        return await invoke(self, method, arguments)

    async def ask_keeper(self, method: str, *arguments: Any) -> Any:
        return await invoke(self.keeper, method, arguments)

    def is_idle(self) -> bool:
        with self._hub:
            return self.engine.is_idle()

    def cpu_ns(self) -> int:
        return time.process_time_ns() - self._began_cpu_ns + self._supervisor.cpu_ns()

    def waits(self) -> Waits:
        with self._hub:
            return waits_on(self.engine)

    def transcript(self) -> Any:
        with self._hub:
            return copy(self.engine.transcript)

    def reading(self) -> NodeReading:
        engine, supervisor = self.engine, self._supervisor
        with self._hub:
            counts, calls = engine.tally.counts(), Calls(engine.external_calls, engine.internal_calls)
            threading_use = engine.dispatcher.switching and engine.dispatcher.switching.use()
            pools = {
                name: PoolStatus(pool.workers, pool.running, pool.queued, [])
                for name, pool in engine.dispatcher.view.pools.items()
            }
        for peer, process in supervisor.processes.items():
            if not peer.closed:
                pools[process.service].pids.append(process.forked.pid)
        return NodeReading(
            counts, calls, pools, dict(supervisor.errors), supervisor.lost_workers, threading_use
        )


class RemoteNode:
    """A node in a process of its own, as the gateway's process sees it."""

    def __init__(self, blueprint: Blueprint, index: int, ends: Sequence[End]) -> None:
        fds = [*blueprint.shared_fds, *[fd for end in ends for fd in end.fds]]
        self.child = Child(_run_node, blueprint, index, ends, os.getpid(), fds=fds)
        self.identity, self.address, self.pid = uuid.uuid4().hex, None, self.child.process.pid
        for end in ends:
            end.close()

    async def start(self) -> None:
        await asyncio.to_thread(self.child.reply)

    async def stop(self) -> None:
        with suppress(EngineError):
            await self.ask("stop")
        self.child.end()

    def abandon(self) -> None:
        self.child.process.kill()
        self.child.process.wait()

    async def ask(self, method: str, *arguments: Any) -> Any:
        return await asyncio.to_thread(self.child.ask, method, *arguments)


def _run_node(parent: Parent, blueprint: Blueprint, index: int, ends: list[End], gateway_pid: int) -> None:
    async def run() -> None:
        runtime = blueprint.deployment.group_of(index).runtime
        hub = Hub(runtime.io_threads, runtime.waiting, runtime.spin, blueprint.epoch_ns)
        if blueprint.marks:
            hub.record(blueprint.marks)
        node = Node(hub, blueprint, index)
        with hub:
            for end in ends:
                node.engine.gateway = Peer()
                node.engine.gateway.open(node.engine, end, on_front=end is not ends[-1])
        start_threads(hub, lambda thread: blueprint.io_cpus(index, thread))
        await node.start()
        parent.reply()
        await answer_parent(parent, node)

    die_with_parent(gateway_pid)
    os.sched_setaffinity(0, blueprint.cpus[index])
    name_thread("tt-engine")
    asyncio.new_event_loop().run_until_complete(run())


def start_threads(hub: Hub, cpus_of: Callable[[int], list[int]]) -> None:
    sys.setswitchinterval(GIL_TURN_S)
    gc.freeze()  # A collection may come while the lock is held, and must then be short.
    allow_most_files()
    for index, thread in enumerate(hub.threads):
        threading.Thread(target=run_or_exit, args=(thread.run, "tt-io", cpus_of(index)), daemon=True).start()


def allow_most_files() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


async def invoke(target: object, method: str, arguments: Sequence[Any]) -> Any:
    value = getattr(target, method)(*arguments)
    return await value if inspect.isawaitable(value) else value


async def answer_parent(parent: Parent, target: object) -> None:
    while True:
        method, arguments = await asyncio.to_thread(parent.request)
        try:
            parent.reply(await invoke(target, method, arguments))
        except (InputError, PolicyError, EngineError) as error:
            parent.reply(error=error)
