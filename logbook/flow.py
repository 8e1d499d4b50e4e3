"""`ctx.flow`: a handler whose effects happen exactly once, however often it is killed and run again."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec

from tailtwin.logbook import locks
from tailtwin.logbook.arguments import as_data, as_json, as_name
from tailtwin.logbook.errors import Aborted, LogError
from tailtwin.logbook.shelf import Shelf
from tailtwin.logbook.workflow import BOOK, Done, Ended, Heritage, Undertaking, Workflow
from tailtwin.model.context import CallFailed
from tailtwin.model.units import MS

T = TypeVar("T")
Caller = Callable[[str, bytes, Heritage], Awaitable[bytes]]
FIRST_BACKOFF_NS = MS
MAX_BACKOFF_NS = 500 * MS


class Flow:
    """The first use makes the invocation a workflow. Between uses, the handler must be deterministic."""

    def __init__(
        self, shelf: Shelf, function: str, payload: bytes, heritage: Heritage, call: Caller, default_id: str
    ) -> None:
        self.workflow: Workflow | None = None
        self._shelf, self._function, self._payload, self._call = shelf.sibling(BOOK), function, payload, call
        self._heritage, self._default_id = heritage, default_id
        self._locks = locks.Locks(shelf.sibling(locks.BOOK))
        self._held: dict[str, str] = {}  # the holder's name, by lock
        self._inherited = heritage.undertaking
        self._open = self._inherited and Undertaking(self._inherited.holder, self._inherited.workflow)

    async def start(self, id: str | None = None) -> str:
        """Become a workflow, and return its id. Invocations that give the same `id` are one workflow."""
        wanted = id if id is None else as_name(id, "a workflow's id")
        if self.workflow and wanted not in (None, self.workflow.id) and not self._heritage.workflow:
            raise RuntimeError("ctx.flow.start(id) must come before any other use of ctx.flow")
        return (await self._begun(self._workflow(wanted))).id

    async def read(self, table: str, key: str, default: Any = None) -> Any:
        """A JSON value from the database, or `default`."""
        row, name = _row(table, key)
        workflow, step = await self._step(f"read:{name}", name)
        port, book = self._shelf.port, self._shelf.family
        undertaking = self._passed() or self._inherited
        if undertaking and name in undertaking.writes:
            text = undertaking.writes[name][2]
        else:
            text = await workflow.step(step, partial(port.use_database, lambda db: db.read(book, *row)))
        return default if text is None else msgspec.json.decode(text)

    async def write(self, table: str, key: str, value: Any) -> None:
        """Store a JSON value. `None` deletes the row."""
        row, name = _row(table, key)
        write = (*row, None if value is None else as_json(value, "a value").decode())
        workflow, step = await self._step(f"write:{name}", name)
        if self._open:
            self._open.writes[name] = write
        else:
            await workflow.record(step, None, [write])

    async def once(self, action: Callable[[], Any]) -> Any:
        """Log the JSON result of something that varies, such as the time, so that every run sees the same."""

        async def result() -> bytes:
            value = action()
            return as_json(await value if inspect.isawaitable(value) else value, "the result")

        workflow, step = await self._step("once")
        return msgspec.json.decode(await workflow.step(step, result))

    async def call(self, function: str, payload: bytes = b"") -> bytes:
        """Run a function as a workflow of its own, inside any open transaction. Raises `CallFailed`."""
        payload = as_data(payload, "a payload")
        workflow, step = await self._step(f"call:{function}")
        await workflow.check()
        callee = Workflow(self._shelf, _digest(f"{workflow.id}\0{step}".encode()), workflow.since)
        failures = 0
        while (done := await callee.outcome()) is None:
            heritage = Heritage(
                self._shelf.family, self._shelf.cursor.position, callee.id, workflow.since, self._passed()
            )
            try:
                await callee.end(Done("completed", await self._call(function, payload, heritage)))
            except CallFailed:
                failures += 1
                if failures == self._shelf.port.settings.attempts:
                    await callee.end(Done("failed"))
                elif await callee.outcome() is None:
                    await self._back_off(failures)
        if self._open and done.undertaking:
            self._open.locks |= done.undertaking.locks
            self._open.writes |= done.undertaking.writes if done.outcome == "completed" else {}
            self._open.is_doomed |= done.undertaking.is_doomed
        return _output(done, function)

    async def try_lock(self, name: str) -> bool:
        """Take a lock if it is free. It is held until `unlock`, or until the workflow ends."""
        return await self._lock(name, wait=False)

    async def unlock(self, name: str) -> None:
        name = as_name(name, "a lock's name")
        if name not in self._held:
            raise RuntimeError(f"this workflow does not hold the lock {name!r}")
        await self._locks.release(self._held.pop(name), name)

    @asynccontextmanager
    async def lock(self, name: str) -> AsyncIterator[None]:
        """Wait for a lock. An exception leaves it held, for the run that will finish the work."""
        await self._lock(name, wait=True)
        yield
        await self.unlock(name)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Reads, writes and calls that take effect all together or not at all. Raises `Aborted`.

        Any other exception also undoes it. If the handler dies of that, its next run tries the transaction
        afresh; if it catches it and goes on, every run must. The log decides which of the two came first.
        """
        if self._open:
            yield
            return
        workflow, step = await self._step("transaction")
        while (ending := workflow.steps.get(step)) and ending.value == "error":
            if (await workflow.record(f"{step}/then", "again")).value != "again":
                break
            step = workflow.key("transaction")
        await workflow.check()
        undertaking = self._open = Undertaking(f"{workflow.id}\0{step}", workflow.id)
        workflow.scope = f"{step}/"
        try:
            yield
        except Exception as error:
            with suppress(Aborted):
                await self._conclude(
                    workflow, step, undertaking, "abort" if isinstance(error, Aborted) else "error"
                )
            raise
        await self._conclude(workflow, step, undertaking, "abort" if undertaking.is_doomed else "commit")

    async def transact(self, body: Callable[[], Awaitable[T]]) -> T:
        """Run `body` in a transaction, and again for as long as it meets another's lock."""
        failures = 0
        while True:
            undertaking = None
            try:
                async with self.transaction():
                    undertaking = self._open
                    return await body()
            except Aborted:
                if self._open or not (undertaking and undertaking.is_doomed):
                    raise
            failures += 1
            await self._back_off(failures)

    def current(self, user: str) -> Workflow | None:
        """The workflow that a library's call belongs to, if the invocation is one."""
        if self._open:
            raise RuntimeError(f"{user} cannot be used inside ctx.flow.transaction()")
        return self.workflow

    async def finish(self, proposal: Done) -> bytes:
        """End the workflow, unless another copy has, and return or raise its outcome."""
        assert self.workflow is not None
        if self.workflow.done is None:
            with suppress(Ended):
                await self.workflow.check()
        proposal.undertaking = self._inherited and self._open
        done = await self.workflow.end(proposal)
        for name, holder in self._held.items():
            await self._locks.release(holder, name)
        return _output(done, self._function)

    def _workflow(self, id: str | None = None) -> Workflow:
        if self.workflow is None:
            self.workflow = Workflow(
                self._shelf, self._heritage.workflow or id or self._default_id, self._heritage.since
            )
        return self.workflow

    async def _begun(self, workflow: Workflow) -> Workflow:
        await workflow.begin(self._function, self._payload, self._inherited)
        return workflow

    async def _step(self, action: str, lock: str | None = None) -> tuple[Workflow, str]:
        """The next step's key, once the workflow has started and any open transaction has the row's lock."""
        workflow, undertaking = self._workflow(), self._open
        step = workflow.key(action)
        await self._begun(workflow)
        if undertaking and lock and not (self._inherited and lock in self._inherited.locks):
            undertaking.locks[lock] = None
            acquire = partial(self._locks.try_acquire, lock, undertaking.holder, undertaking.workflow)
            if not await workflow.step(f"{workflow.scope}lock:{lock}", acquire):
                undertaking.is_doomed = True
                raise Aborted(f"another transaction has the row {lock.replace(_BETWEEN, '/')}")
        return workflow, step

    async def _lock(self, name: str, wait: bool) -> bool:
        name = as_name(name, "a lock's name")
        if self._open:
            raise RuntimeError("a transaction takes its own locks, and no others")
        workflow, step = await self._step(f"lock:{name}")
        if name in self._held:
            return True
        holder = f"{workflow.id}\0{step}"

        async def acquire() -> bool:
            while (
                wait
                and step not in workflow.steps
                and not await self._locks.acquire(name, holder, workflow.id, workflow.patience_ns)
            ):
                await workflow.check()
            return wait or await self._locks.try_acquire(name, holder, workflow.id)

        if await workflow.step(step, acquire):
            self._held[name] = holder
            return True
        # This copy may have got it, when the one that counts did not.
        await self._locks.release(holder, name)
        return False

    async def _conclude(self, workflow: Workflow, step: str, undertaking: Undertaking, wish: str) -> None:
        self._open, workflow.scope = None, ""
        writes = list(undertaking.writes.values()) if wish == "commit" else []
        decision = (await workflow.record(step, wish, writes)).value
        await self._locks.release(undertaking.holder, *undertaking.locks)
        if decision == "error":
            workflow.unanswered_error = f"{step}/then"
            if wish != "error":
                raise LogError(f"another copy of the workflow {workflow.id} failed in this transaction")
        if decision == "abort":
            raise Aborted("the transaction met another's lock")

    def _passed(self) -> Undertaking | None:
        own, inherited = self._open, self._inherited
        if own is None or inherited is None:
            return own
        return Undertaking(
            own.holder, own.workflow, inherited.locks | own.locks, inherited.writes | own.writes
        )

    async def _back_off(self, failures: int) -> None:
        limit_ns = min(FIRST_BACKOFF_NS << min(failures, 16), MAX_BACKOFF_NS)
        await self._workflow().pause(int(_digest(self._shelf.port.unique().encode()), 16) % limit_ns)


_BETWEEN = "\0"


def _row(table: str, key: str) -> tuple[tuple[str, str], str]:
    """The row, and the name of its lock, which no user's lock can have."""
    row = as_name(table, "a table's name"), as_name(key, "a key")
    return row, _BETWEEN.join(row)


def _digest(content: bytes) -> str:
    return blake2b(content, digest_size=12).hexdigest()


def _output(done: Done, function: str) -> bytes:
    if done.outcome == "aborted":
        raise Aborted(f"{function} gave up the transaction")
    if done.outcome == "failed":
        raise CallFailed(function, "failed")
    return done.output
