"""A node's launcher: a process with one thread, which loads the handlers once and forks each worker.

It reaps a worker only when told to, so a worker's pid is good for as long as the engine knows it.
"""

import gc
import os
import resource
import signal
import socket
import sys
import traceback
from functools import partial
from typing import Any

from tailtwin.model.errors import EngineError, InputError, inside
from tailtwin.model.handlers import Handlers
from tailtwin.model.languages import language_of
from tailtwin.model.plan import Plan
from tailtwin.model.units import SECOND
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End, shared_memory
from tailtwin.real.children import Parent
from tailtwin.real.handlers import HandlerWorker
from tailtwin.real.joins import JOINS_BYTES, Joins
from tailtwin.real.native import NativeWorker, load_library
from tailtwin.real.processes import die_with_parent, name_thread
from tailtwin.real.programs import become, command_for
from tailtwin.real.store import SharedStore, new_store_memory
from tailtwin.real.workers import Worker

MOST_FDS = 8


def run_launcher(parent: Parent, blueprint: Blueprint, node: int, engine_pid: int) -> None:
    die_with_parent(engine_pid)
    _serve(parent, blueprint, node, set(blueprint.deployment.group_of(node).pools))


def run_sandboxed_launcher(
    parent: Parent, blueprint: Blueprint, node: int, service: str, memory_bytes: int, has_joins: bool
) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    if not has_joins:
        blueprint.joins_fd = shared_memory(JOINS_BYTES)
    _serve(parent, blueprint, node, {service})


def _serve(parent: Parent, blueprint: Blueprint, node: int, services: set[str]) -> None:
    os.sched_setaffinity(0, blueprint.worker_cpus(node))
    name_thread("tt-launcher")
    launcher = Launcher(parent, blueprint, node, services)
    gc.freeze()  # A worker's collections then leave the pages that it shares alone.
    parent.reply()
    while True:
        method, arguments = parent.request()
        try:
            parent.reply(getattr(launcher, method)(*arguments))
        except OSError as error:
            parent.reply(error=EngineError(f"the launcher failed: {error}"))


class Launcher:
    def __init__(self, parent: Parent, blueprint: Blueprint, node: int, services: set[str]) -> None:
        deployment = blueprint.deployment
        self._blueprint, self._group = blueprint, deployment.group_of(node)
        self._services = list(self._group.pools)
        self._plan = Plan(deployment, live=True)
        self._joins = None if blueprint.joins_are_far else Joins(blueprint.joins_fd, self._plan.join_count)
        os.close(blueprint.joins_fd)
        self._handlers = Handlers(deployment.scenario, services, live=True)
        is_sandboxed = self._group.runtime.isolation == "sandbox"  # It may see no other service's store.
        self._handlers.store = SharedStore(new_store_memory() if is_sandboxed else blueprint.store)
        self._handlers_of: dict[str, dict[str, Any]] = {service: {} for service in services}
        self._libraries: dict[str, tuple[int, ...]] = {}  # by function
        self._commands: dict[str, list[str]] = {}  # by service
        for name, function in deployment.scenario.functions.items():
            if deployment.service_of[name] in services and function.handler is not None:
                with inside(f"functions.{name}.handler"):
                    self._prepare(deployment.service_of[name], name, function.handler)
        for name in deployment.log_users:
            self._handlers_of.get(deployment.service_of[name], {}).setdefault(name)
        if blueprint.log:
            from tailtwin.real.log_ports import join_log  # Other runs start sooner without it.

            self._join_log = partial(join_log, self._handlers, blueprint, blueprint.log)
        self._parent = parent
        self._socket = socket.socket(fileno=os.dup(parent.connection.fileno()))
        self._pids: set[int] = set()

    def launch(self, pool: int, medium: str) -> int:
        """The descriptors of the worker's end of its channel follow the request."""
        end = End(medium, tuple(socket.recv_fds(self._socket, 1, MOST_FDS)[1]), side=1)
        launcher_pid = os.getpid()
        try:
            pid = os.fork()
            if not pid:
                self._work(self._services[pool], end, launcher_pid)
        finally:
            end.close()
        self._pids.add(pid)
        return pid

    def send_pidfd(self, pid: int) -> None:
        socket.send_fds(self._socket, [b"."], [pidfd := os.pidfd_open(pid)])
        os.close(pidfd)

    def end(self, pid: int) -> tuple[int, int]:
        """Kill a worker if it still lives. Returns its exit code and the CPU time that it used."""
        if pid not in self._pids:
            return -signal.SIGKILL, 0
        self._pids.remove(pid)
        os.kill(pid, signal.SIGKILL)
        _, status, usage = os.wait4(pid, 0)
        return os.waitstatus_to_exitcode(status), round((usage.ru_utime + usage.ru_stime) * SECOND)

    def end_all(self) -> None:
        for pid in list(self._pids):
            self.end(pid)

    def _prepare(self, service: str, function: str, handler: Any) -> None:
        self._handlers_of[service][function] = handler
        if language_of(handler) == "C":
            self._libraries[function] = load_library(handler)
        elif language_of(handler) != "Python":
            self._commands[service] = command_for(handler)

    def _work(self, service: str, end: End, launcher_pid: int) -> None:
        try:
            die_with_parent(launcher_pid)
            name_thread(f"tt:{service}")
            self._socket.close()
            self._parent.connection.close()
            for fd in end.fds:
                os.set_inheritable(fd, False)
            if service in self._commands:
                become(self._commands[service], self._handlers.names, self._handlers_of[service], end)
            worker = self._new_worker(self._handlers_of[service], end)
            if self._blueprint.marks:
                worker.record(self._blueprint.marks)
            if isinstance(worker, HandlerWorker) and self._blueprint.log:
                self._join_log(worker)
            worker.run()
        except InputError as error:
            print(f"tailtwin: {error}", file=sys.stderr)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _new_worker(self, handlers: dict[str, Any], end: End) -> Any:
        seed, epoch_ns = self._blueprint.deployment.scenario.seed, self._blueprint.epoch_ns
        arguments: Any = (self._plan, self._joins, self._group.runtime, seed, epoch_ns, end)
        if handlers.keys() & self._libraries.keys():
            libraries = [self._libraries[name] if name in handlers else None for name in self._handlers.names]
            return NativeWorker(libraries, *arguments)
        return HandlerWorker(self._handlers, *arguments) if handlers else Worker(*arguments)
