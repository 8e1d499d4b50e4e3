# cython: boundscheck=True, wraparound=True
"""What one call of a function has of the log: `ctx.log`, `ctx.flow`, `ctx.store` and `ctx.queue`."""

from collections.abc import Awaitable, Callable
from inspect import isawaitable
from types import CoroutineType
from typing import Any

import cython

from tailtwin.logbook.arguments import as_data
from tailtwin.logbook.book import LogBook
from tailtwin.logbook.errors import Aborted, Expired
from tailtwin.logbook.flow import Flow
from tailtwin.logbook.port import Port
from tailtwin.logbook.queues import Queue
from tailtwin.logbook.shelf import Cursor, Shelf
from tailtwin.logbook.store import Store
from tailtwin.logbook.workflow import Done, Ended, Heritage, Workflow


class Invocation:
    """If the call may be tried again, `identity` is the same for each attempt. Otherwise it may be empty."""

    def __init__(self, port: Port, function: str, payload: bytes, heritage: Heritage, identity: str) -> None:
        self.port = port
        self._shelf = Shelf(port, heritage.book, Cursor(heritage.position))
        self._function, self._payload, self._heritage, self._identity = function, payload, heritage, identity
        self._flow: Flow | None = None
        self._log: LogBook | None = None
        self._unlogged_use: str | None = None

    @property
    def log(self) -> LogBook:
        if self._log is None:
            self._log = LogBook(self.port, self._shelf.name, self._shelf.cursor)
        return self._log

    @log.setter
    def log(self, book: LogBook) -> None:
        if not isinstance(book, LogBook):
            raise TypeError(f"ctx.log is a LogBook, such as ctx.log.open(name), not {type(book).__name__}")
        if book.name != self._shelf.name:
            if self._flow and self._flow.workflow:
                raise RuntimeError("a workflow stays in the LogBook that it started in")
            self._log, self._shelf, self._flow = book, book.shelf, None

    @property
    def flow(self) -> Flow:
        if self._flow is None:
            id = self._identity or self.port.unique()
            self._flow = Flow(self._shelf, self._function, self._payload, self._heritage, self.call_with, id)
        if self._unlogged_use and not self._flow.workflow:
            raise RuntimeError(f"a workflow must await ctx.flow.start() before it uses {self._unlogged_use}")
        return self._flow

    @property
    def store(self) -> Store:
        """It is not kept, as that cycle would leave each invocation to Python's collector."""
        return Store(self._shelf, self._workflow_for)

    def queue(self, name: str, shards: int | None = None) -> Queue:
        return Queue(self._shelf, name, shards, self._workflow_for)

    def call_with(self, function: str, payload: bytes, heritage: Heritage) -> Awaitable[bytes]:
        raise NotImplementedError

    def bequest(self) -> Heritage:
        """For a callee, and also for the caller once this call has ended."""
        return Heritage(self._shelf.name, self._shelf.cursor.position)

    @cython.locals(cursor=Cursor)
    def learn(self, bequest: Heritage) -> None:
        """See from now on whatever a callee saw."""
        cursor = self.log.open(bequest.book).shelf.cursor
        cursor.position = max(cursor.position, bequest.position)

    async def run(self, handler: Callable[[Any, bytes], Any], ctx: Any) -> Any:
        """Run a handler and, if it is or becomes a workflow, log its end."""
        proposal = Done("completed")
        try:
            if self._heritage.workflow:
                await self.flow.start()
            output = handler(ctx, self._payload)
            if type(output) is CoroutineType or isawaitable(output):
                output = await output
            if not (self._flow and self._flow.workflow):
                return output
            proposal.output = b"" if output is None else as_data(output, "a handler's output")
        except Aborted:
            if not (self._flow and self._flow.workflow):
                raise
            proposal = Done("aborted")
        except Ended:
            pass
        except Expired:  # What a workflow read is kept only until one of its copies has finished.
            if not (self._flow and self._flow.workflow):
                raise
            if await self._flow.workflow.outcome() is None:
                raise
        return await self.flow.finish(proposal)

    def _workflow_for(self, user: str) -> Workflow | None:
        if self._flow and self._flow.workflow:
            return self._flow.current(user)
        self._unlogged_use = user
        return None
