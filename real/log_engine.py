"""The process that has a machine's LogBook engine: it answers the workers, and runs the janitor."""

import asyncio
import gc
import mmap
import os
import socket
import sqlite3
from collections.abc import Coroutine
from functools import partial
from typing import Any

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.context import enveloped
from tailtwin.logbook.database import Sqlite
from tailtwin.logbook.index import Index
from tailtwin.logbook.janitor import keep_house
from tailtwin.logbook.messages import Answer, Request
from tailtwin.logbook.seqnums import END, first_seqnum
from tailtwin.logbook.workflow import Heritage
from tailtwin.model.errors import InputError
from tailtwin.model.logbook import Logbook
from tailtwin.real.blueprint import Blueprint, LogAccess
from tailtwin.real.channels import End, new_channel
from tailtwin.real.children import Parent
from tailtwin.real.gateway_client import GatewayClient
from tailtwin.real.links import MOST_PAYLOAD_BYTES
from tailtwin.real.log_host import LiveHost
from tailtwin.real.log_lines import Line, Question
from tailtwin.real.log_node import LiveNode
from tailtwin.real.log_ports import Desk, LivePort, open_database
from tailtwin.real.nodes import answer_parent
from tailtwin.real.processes import die_with_parent, name_thread


def run_engine(parent: Parent, blueprint: Blueprint, door_fd: int, gateway_fd: int, front_pid: int) -> None:
    die_with_parent(front_pid)
    name_thread("tt-log")
    runtime = blueprint.deployment.runtime
    host = LiveHost("spin" if runtime.waiting == "poll" else runtime.waiting, runtime.spin)
    assert blueprint.log is not None
    host.loop.run_until_complete(_Process(host, blueprint, blueprint.log).run(parent, door_fd, gateway_fd))


class _Process:
    """It is also the janitor's `Runner`, and for that a client of the gateway."""

    def __init__(self, host: LiveHost, blueprint: Blueprint, access: LogAccess) -> None:
        self._host, self._access = host, access
        self._node = LiveNode(host, access.settings, blueprint.deployment.cut, not access.settings.zookeeper)
        self._index_of = {name: index for index, name in enumerate(blueprint.deployment.scenario.functions)}
        self._lines: dict[int, Line] = {}  # by the worker's pidfd
        self._gateway = GatewayClient(measured=False)

    async def run(self, parent: Parent, door_fd: int, gateway_fd: int) -> None:
        access, settings = self._access, self._access.settings
        memory = Index(self._grown_index), Cache(mmap.mmap(access.cache_memory, 0))
        engine = (await self._node.start(["engine"], memory)).engine
        assert engine is not None
        self._serve = engine.serve
        ours, theirs = new_channel("ring")
        self._own_line = self._open_line(theirs)
        desk = Desk(access, partial(Line, self._host.switchboard.poller, ours, Answer))
        port = LivePort(desk, _future_of)
        if settings.zookeeper is None or settings.database is not None:
            _claim_database(settings, self._node.log_id, first_seqnum(len(engine.terms)))
        while settings.zookeeper is None and not engine.index.find("", None, END, False, 0):
            await asyncio.sleep(0.001)  # The index is being rebuilt.
        door = socket.socket(fileno=door_fd)
        self._host.loop.add_reader(door, self._admit, door)
        await self._gateway.open(socket.socket(fileno=gateway_fd))
        gc.freeze()  # Collections then pass over the modules, and what was recovered.
        parent.reply()
        async with asyncio.TaskGroup() as self._tasks:
            self.spawn(keep_house(engine, port, self))
            await answer_parent(parent, self._node)

    def spawn(self, work: Coroutine[Any, Any, None]) -> object:
        return self._tasks.create_task(work)

    async def rerun(self, function: str, payload: bytes, heritage: Heritage) -> bool:
        """A function that this scenario lacks is left for one that has it."""
        envelope = enveloped(self._access.mark, heritage, "", payload)
        if function not in self._index_of or len(envelope) > MOST_PAYLOAD_BYTES:
            return function in self._index_of
        outcome, _ = await self._gateway.call(self._index_of[function], envelope)
        return outcome != "shed"

    def _admit(self, door: socket.socket) -> None:
        if fds := socket.recv_fds(door, 1, 4)[1]:
            self._lines[fds[0]] = self._open_line(End("ring", tuple(fds[1:]), side=1))
            self._host.loop.add_reader(fds[0], self._dismiss, fds[0])

    def _dismiss(self, pidfd: int) -> None:
        self._host.loop.remove_reader(pidfd)
        self._lines.pop(pidfd).close()
        os.close(pidfd)

    def _open_line(self, end: End) -> Line:
        return Line(self._host.switchboard.poller, end, Request, self._serve)

    def _grown_index(self, size_bytes: int) -> mmap.mmap:
        os.ftruncate(self._access.index_memory, size_bytes)
        return mmap.mmap(self._access.index_memory, size_bytes)


def _claim_database(settings: Logbook, log_id: str, term_start: int) -> None:
    """An embedded log starts a term each time, so it also knows a database that is newer than its journal."""
    try:
        if not isinstance(database := open_database(settings), Sqlite):
            return
        can_be_ahead = settings.database is not None and settings.zookeeper is None
        if (can_be_ahead and database.newest_version() >= term_start) or not database.claim(log_id):
            raise InputError(
                "logbook.database: another log has written to it, so this one's writes could be ignored; "
                "use that log, or a new database"
            )
    except sqlite3.Error as error:
        raise InputError(f"logbook.database: cannot be opened: {error}") from None


def _future_of(question: Question) -> asyncio.Future[object]:
    future = asyncio.get_running_loop().create_future()
    question.add_done_callback(lambda _: None if future.done() else future.set_result(None))
    return future
