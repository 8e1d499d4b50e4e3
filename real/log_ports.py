# cython: boundscheck=True, wraparound=True
"""How a live worker's handlers, and the janitor, reach the log."""

import asyncio
import mmap
import os
import secrets
import socket
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import cython

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.context import Binding
from tailtwin.logbook.database import Database, Sqlite
from tailtwin.logbook.errors import LogError
from tailtwin.logbook.index import Index
from tailtwin.logbook.messages import Answer, Request, SetAux
from tailtwin.logbook.view import View
from tailtwin.model.errors import inside
from tailtwin.model.handlers import Handlers
from tailtwin.model.logbook import Logbook, names_code
from tailtwin.model.units import SECOND, nanoseconds
from tailtwin.model.usercode import load_named
from tailtwin.real.blueprint import Blueprint, LogAccess
from tailtwin.real.channels import new_channel
from tailtwin.real.log_lines import Line, Question, Questions

T = TypeVar("T")
READS_BETWEEN_PAUSES = cython.declare(cython.uint, 256)


def join_log(handlers: Handlers, blueprint: Blueprint, access: LogAccess, worker: Any) -> None:
    """In a new worker: hand the engine one end of a line, and a way to tell when the worker is gone."""
    ours, theirs = new_channel("ring")
    alive = os.pidfd_open(os.getpid())
    with socket.socket(fileno=access.door) as door:
        socket.send_fds(door, [b"."], [alive, *theirs.fds])
    theirs.close()
    os.close(alive)
    desk = Desk(access, lambda hear: worker.add_line(partial(Line, end=ours, kind=Answer, hear=hear)))
    binding = Binding(
        blueprint.deployment, access.mark, access.run_id, lambda script: LivePort(desk, script.event)
    )
    binding.bind(handlers)


def open_database(settings: Logbook) -> Database:
    if settings.database is None and settings.zookeeper is not None:
        raise LogError("in a cluster, set logbook.database to one that every engine reaches")
    if names_code(settings.database or ""):
        with inside("logbook.database"):
            return load_named(str(settings.database))()
    path = settings.database or Path(str(settings.dir), "database.sqlite")
    connection = sqlite3.connect(path, timeout=nanoseconds(settings.timeout) / SECOND)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    return Sqlite(connection)


class Desk:
    """What the invocations of one process share."""

    def __init__(self, access: LogAccess, open_line: Callable[[Any], Line]) -> None:
        self.settings = access.settings
        self.questions = Questions(open_line)
        self._access = access
        self.queue_shards: dict[str, int] = {}
        self.names = map(f"{secrets.token_urlsafe(9)}/{{}}".format, count())
        self._thread = ThreadPoolExecutor(1)
        self._aux_on_its_way: list[tuple[int, str]] = []

    @cached_property
    def view(self) -> View:
        """A worker may start before the engine has made the index."""
        view, access = View(self.settings.aux), self._access
        if self.settings.direct_reads:
            view.index = Index(partial(mmap.mmap, access.index_memory, prot=mmap.PROT_READ))
            view.cache = Cache(mmap.mmap(access.cache_memory, 0, prot=mmap.PROT_READ))
        return view

    def share_aux(self) -> None:
        """One message is on its way at a time, so the busier the engine, the fewer it gets."""
        if self.view.unsent_aux and not self._aux_on_its_way:
            self._aux_on_its_way = list(self.view.unsent_aux)
            self.questions.ask(None, SetAux(self.view.unsent_aux)).add_done_callback(self._on_aux_shared)

    def _on_aux_shared(self, question: Question) -> None:
        while self._aux_on_its_way:
            del self.view.unsent_aux[self._aux_on_its_way.pop()]
        self.share_aux()

    async def use_database(self, action: Callable[[Database], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._thread, lambda: action(self._database)
            )
        except LogError:
            raise
        except Exception as error:  # A user's database may raise anything, and the janitor must outlive it.
            raise LogError(f"the database failed: {error}") from error

    @cached_property
    def _database(self) -> Database:
        return open_database(self.settings)


@cython.cclass
class LivePort:
    """A `logbook.port.Port`. `wait` gives what to await for a question to be answered."""

    def __init__(self, desk: Desk, wait: Callable[[Question], Awaitable[object]]) -> None:
        self.settings, self.view, self.queue_shards = desk.settings, desk.view, desk.queue_shards
        self._desk, self._wait, self._reads = desk, wait, 0

    @property
    def wall_ns(self) -> int:
        return time.time_ns()

    def unique(self) -> str:
        return next(self._desk.names)

    def ask(self, request: Request) -> Awaitable[Answer]:
        return self._desk.questions.ask(self._wait, request)

    def share_aux(self) -> None:
        self._desk.share_aux()

    def after_direct_read(self) -> Awaitable[object] | None:
        self._reads += 1
        return None if self._reads % READS_BETWEEN_PAUSES else asyncio.sleep(0)

    def sleep(self, time_ns: int) -> Awaitable[object]:
        return asyncio.sleep(time_ns / SECOND)

    def use_database(self, action: Callable[[Database], T]) -> Awaitable[T]:
        return self._desk.use_database(action)
