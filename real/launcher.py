"""A node's launcher: a process with one thread, which loads the handlers once and forks each worker.

It reaps a worker only when told to, so a worker's pid is good for as long as the engine knows it.
"""

import gc
import os
import signal
import socket
import traceback
from functools import partial
from typing import Any

from tailtwin.model.handlers import Handlers
from tailtwin.model.plan import Plan
from tailtwin.model.units import SECOND
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End
from tailtwin.real.children import Parent
from tailtwin.real.handlers import HandlerWorker
from tailtwin.real.joins import Joins
from tailtwin.real.processes import die_with_parent, name_thread
from tailtwin.real.workers import Worker

MOST_FDS = 8


def run_launcher(parent: Parent, blueprint: Blueprint, node: int, engine_pid: int) -> None:
    die_with_parent(engine_pid)
    os.sched_setaffinity(0, blueprint.worker_cpus(node))
    name_thread("tt-launcher")
    launcher = Launcher(parent, blueprint, node)
    gc.freeze()  # A worker's collections then leave the pages that it shares alone.
    parent.reply()
    while True:
        method, arguments = parent.request()
        try:
            parent.reply(getattr(launcher, method)(*arguments))
        except OSError as error:
            parent.reply(error=error)


class Launcher:
    def __init__(self, parent: Parent, blueprint: Blueprint, node: int) -> None:
        deployment = blueprint.deployment
        self._blueprint, self._group = blueprint, deployment.group_of(node)
        self._services = list(self._group.pools)
        self._plan = Plan(deployment)
        self._joins = Joins(blueprint.joins_fd, self._plan.join_count)
        os.close(blueprint.joins_fd)
        self._handlers = Handlers(deployment.scenario, set(self._services))
        self._with_handlers = {
            service
            for service, code in zip(deployment.service_of.values(), self._handlers.code, strict=True)
            if code is not None
        } | {deployment.service_of[name] for name in deployment.log_users}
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

    def _work(self, service: str, end: End, launcher_pid: int) -> None:
        try:
            die_with_parent(launcher_pid)
            name_thread(f"tt:{service}")
            self._socket.close()
            self._parent.connection.close()
            for fd in end.fds:
                os.set_inheritable(fd, False)
            seed, epoch_ns = self._blueprint.deployment.scenario.seed, self._blueprint.epoch_ns
            arguments: Any = (self._plan, self._joins, self._group.runtime, seed, epoch_ns, end)
            has_handlers = service in self._with_handlers
            worker = HandlerWorker(self._handlers, *arguments) if has_handlers else Worker(*arguments)
            if self._blueprint.marks:
                worker.record(self._blueprint.marks)
            if has_handlers and self._blueprint.log:
                self._join_log(worker)
            worker.run()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
