"""One workflow's records: its start, its steps and its end.

Any number of copies may run it at once. Each appends what it did for a step and then reads the step back,
and only the first record counts, so all of them go the same way.

A workflow that has ended is trimmed, after which a stray copy must not take it for new. So a start says from
where on its author saw no other (`since`). It is void if a collector had announced by then, with a horizon
record, that it would trim past that; and a copy stops as soon as the book's floor passes it. That is not
until the retention after the workflow's end, so a copy that waits must check for the end more often.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple

import msgspec

from tailtwin.logbook.database import Write
from tailtwin.logbook.errors import Expired
from tailtwin.logbook.shelf import Shelf, encode
from tailtwin.model.units import SECOND, nanoseconds

BOOK = "flows"
HORIZON = 0  # a tag


class Undertaking(msgspec.Struct, array_like=True):
    """A transaction, as it is passed to a callee and back."""

    holder: str
    workflow: str
    locks: dict[str, None] = {}
    writes: dict[str, Write] = {}  # by the name of the row's lock
    is_doomed: bool = False


class Heritage(msgspec.Struct, array_like=True, omit_defaults=True):
    """What an invocation gets from its caller."""

    book: str
    position: int = 0
    workflow: str | None = None
    since: int | None = None
    undertaking: Undertaking | None = None


class _Record(msgspec.Struct, array_like=True, tag=True):
    pass


class Start(_Record):
    function: str
    payload: bytes
    since: int
    inherited_since: int  # no later than `since`: its caller's
    undertaking: Undertaking | None


class Step(_Record):
    key: str
    value: Any
    writes: list[Write]


class Done(_Record):
    outcome: Literal["completed", "aborted", "failed"]
    output: bytes = b""
    undertaking: Undertaking | None = None


class Horizon(_Record):
    floor: int


decode = msgspec.msgpack.Decoder(Start | Step | Done | Horizon).decode


class Logged(NamedTuple):
    seqnum: int
    value: Any
    writes: list[Write]


class Ended(BaseException):
    """Another copy has finished the workflow. Like a cancellation, it passes `except Exception`."""


class Forgotten(Expired):
    """This copy has come too late to learn the workflow's outcome."""


class Workflow:
    def __init__(self, shelf: Shelf, id: str, since: int | None = None) -> None:
        self.shelf, self.id, self.since = shelf, id, since
        self.steps: dict[str, Logged] = {}
        self.done: Done | None = None
        self.scope = ""  # of the transaction that is open
        self.unanswered_error: str | None = None  # of a transaction that ended so: see `Flow.transaction`
        self._start: Start | None = None
        self._unread = self._reached = 0  # the second is the seqnum of the last step that this copy took
        self._counts: Counter[str] = Counter()

    @property
    def patience_ns(self) -> int:
        """How long a copy may wait between checks."""
        return min(SECOND, nanoseconds(self.shelf.port.settings.retention) // 4)

    def key(self, action: str) -> str:
        """Steps are told apart by what they do, so branches that run at once may come in any order."""
        action = self.scope + action
        self._counts[action] += 1
        return f"{action}#{self._counts[action]}"

    async def begin(self, function: str, payload: bytes, undertaking: Undertaking | None) -> None:
        """Join the workflow, or start it if nobody has. Raises `Ended`."""
        while self._start is None:
            since = await self.shelf.end()
            await self._catch_up()
            if self._start is None:
                start = Start(function, payload, since, min(since, self.since or since), undertaking)
                await self.shelf.append((self.id,), encode(start))
                await self._catch_up()

    async def step(self, key: str, action: Callable[[], Awaitable[Any]]) -> Any:
        """The step's result: the one in the log, or else that of `action`."""
        return (await self.record(key, None if key in self.steps else await action())).value

    async def record(self, key: str, value: Any, writes: list[Write] | None = None) -> Logged:
        """Propose a step, carry out the writes of whichever proposal came first, and return that."""
        await self._go_on()
        if key not in self.steps:
            await self.shelf.append((self.id,), encode(Step(key, value, writes or [])))
            await self._catch_up()
        self._reached = max(self._reached, self.steps[key].seqnum)
        await self.carry_out(self.steps[key])
        return self.steps[key]

    async def carry_out(self, step: Logged) -> None:
        if step.writes:
            book = self.shelf.family
            await self.shelf.port.use_database(
                lambda database: database.write(book, step.writes, step.seqnum)
            )

    async def end(self, done: Done) -> Done:
        """Propose an end, and return the one that came first."""
        if await self.outcome() is None:
            await self.shelf.append((self.id,), encode(done))
        return await self.outcome() or done

    async def outcome(self) -> Done | None:
        while self.done is None:
            found = await self.shelf.find(self.id, self._unread, True)
            if self.since is not None and self.since < found.floor:
                raise Forgotten(f"the workflow {self.id} ended over logbook.retention ago")
            if found.entry is None:
                break
            record = decode(found.entry.data)
            is_void = isinstance(record, Start) and await self._is_void(record, found.seqnum)
            # Another branch may have read it meanwhile.
            if found.seqnum >= self._unread and self.done is None:
                self._unread = found.seqnum + 1
                if not is_void:
                    self._take(record, found.seqnum)
        return self.done

    async def check(self) -> None:
        """Raise if the workflow has ended."""
        await self._go_on()
        await self._catch_up()

    async def pause(self, time_ns: int) -> None:
        """Wait, but only for as long as no other copy is further on. Raises `Ended`."""
        port = self.shelf.port
        until_ns = port.wall_ns + time_ns
        while (left_ns := until_ns - port.wall_ns) > 0:
            if self.steps and next(reversed(self.steps.values())).seqnum > self._reached:
                return
            await self.shelf.find(self.id, self._unread, True, False, None, left_ns)
            await self._catch_up()

    async def _go_on(self) -> None:
        if key := self.unanswered_error:
            self.unanswered_error = None
            if (await self.record(key, "caught")).value != "caught":
                raise Expired(f"another copy of the workflow {self.id} has tried its transaction again")

    async def _catch_up(self) -> None:
        if await self.outcome():
            raise Ended

    def _take(self, record: Start | Step | Done | Horizon, seqnum: int) -> None:
        if isinstance(record, Done):
            self.done = record
        elif isinstance(record, Start) and self._start is None:
            self._start = record
            self.since = min(record.inherited_since, self.since or record.inherited_since)
        elif isinstance(record, Step) and self._start is not None:
            self.steps.setdefault(record.key, Logged(seqnum, record.value, record.writes))

    async def _is_void(self, start: Start, seqnum: int) -> bool:
        found = await self.shelf.find(HORIZON, start.since, True)
        while found.entry and found.seqnum < seqnum:
            if msgspec.msgpack.decode(found.entry.data, type=Horizon).floor > start.since:
                return True
            found = await self.shelf.find(HORIZON, found.seqnum + 1, True)
        return start.since < found.floor
