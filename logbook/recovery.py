"""Finds the workflows of a LogBook that have not ended, runs them again, and trims those that have."""

from collections import deque
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from tailtwin.logbook.errors import LogError
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shelf import Shelf, encode
from tailtwin.logbook.workflow import HORIZON, Done, Heritage, Horizon, Start, Workflow, decode
from tailtwin.model.units import nanoseconds, size_bytes

MAX_RERUNS = 64  # at once, for one LogBook
_OVERHEAD_BYTES = 64


class Runner(Protocol):
    """What the world does for the janitor."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> object: ...

    def rerun(self, function: str, payload: bytes, heritage: Heritage) -> Awaitable[bool]:
        """Call the function, and say whether that was a fair try: it was not turned away for want of room."""


@dataclass(slots=True)
class _Unfinished:
    seqnum: int
    since: int
    due_ns: int
    attempts: int = 0


class Recoverer:
    def __init__(self, shelf: Shelf, runner: Runner) -> None:
        self.unfinished: dict[str, _Unfinished] = {}
        self._shelf, self._runner, self._settings = shelf, runner, shelf.port.settings
        self._ended: dict[str, int] = {}  # with the seqnum of each end, in order
        self._marks: deque[tuple[int, int]] = deque()  # from when on the book may be trimmed how far
        self._retained: deque[tuple[int, int]] = deque()  # until when an ended workflow's `since` is kept
        self._unread = self._horizon = self._new_bytes = self._reruns = 0

    @property
    def is_idle(self) -> bool:
        return not self.unfinished and not self._marks

    @property
    def oldest_start(self) -> int:
        return min((workflow.seqnum for workflow in self.unfinished.values()), default=END)

    async def scan(self) -> None:
        end = await self._shelf.end()
        while self._unread < end and (found := await self._shelf.find(None, self._unread, True)).entry:
            await self._take(str(found.entry.tags[0]), found.seqnum, found.entry.data)
            self._unread = found.seqnum + 1
        # Another collector has seen these end, and trimmed that before this one could.
        for id in [id for id, workflow in self.unfinished.items() if workflow.since < self._shelf.floor]:
            del self.unfinished[id]

    async def tidy(self) -> None:
        now_ns = self._shelf.port.wall_ns
        for id, workflow in self.unfinished.items():
            if workflow.due_ns <= now_ns and self._reruns < MAX_RERUNS:
                workflow.due_ns, self._reruns = END, self._reruns + 1
                self._runner.spawn(self._rerun(id, workflow))
        if self._settings.gc and self._new_bytes >= size_bytes(self._settings.gc_after):
            self._new_bytes = 0
            self._marks.append((now_ns + nanoseconds(self._settings.retention), self._unread))
        while self._retained and self._retained[0][0] <= now_ns:
            self._retained.popleft()
        floor, needed = 0, self._needed()
        while self._marks and self._marks[0][0] <= now_ns and self._marks[0][1] <= needed:
            floor = self._marks.popleft()[1]
        if floor > self._shelf.floor:
            await self._shelf.append((HORIZON,), encode(Horizon(floor)))
            await self.scan()
            floor = min(floor, self._needed())
            await self._shelf.trim(floor)
            self._ended = {id: seqnum for id, seqnum in self._ended.items() if seqnum >= floor}

    def _needed(self) -> int:
        """Other copies of a workflow may still be running when it ends, however long ago it started."""
        running = [workflow.since for workflow in self.unfinished.values()]
        return min(running + [since for _, since in self._retained], default=END)

    async def _take(self, id: str, seqnum: int, data: bytes) -> None:
        self._new_bytes += _OVERHEAD_BYTES + len(data)
        match decode(data):
            case Horizon(floor):
                self._horizon = max(self._horizon, floor)
            case Start(since=since, inherited_since=inherited_since):
                is_new = id not in self.unfinished and self._ended.get(id, 0) < max(1, self._shelf.floor)
                if is_new and since >= self._horizon:
                    due_ns = self._shelf.port.wall_ns + nanoseconds(self._settings.rerun_after)
                    self.unfinished[id] = _Unfinished(seqnum, inherited_since, due_ns)
            case Done(outcome):
                if outcome == "failed":  # It may have died between logging a write and making it.
                    workflow = Workflow(self._shelf, id)
                    await workflow.outcome()
                    for step in workflow.steps.values():
                        await workflow.carry_out(step)
                if ended := self.unfinished.pop(id, None):
                    until_ns = self._shelf.port.wall_ns + nanoseconds(self._settings.retention)
                    self._retained.append((until_ns, ended.since))
                self._ended[id] = seqnum

    async def _rerun(self, id: str, workflow: _Unfinished) -> None:
        shelf = self._shelf
        with suppress(LogError):
            found = await shelf.find(id, workflow.seqnum, True)
            if workflow.attempts >= self._settings.attempts:
                await Workflow(shelf, id, workflow.since).end(Done("failed"))
            elif found.entry and isinstance(start := decode(found.entry.data), Start):
                heritage = Heritage(
                    shelf.family, shelf.cursor.position, id, workflow.since, start.undertaking
                )
                workflow.attempts += await self._runner.rerun(start.function, start.payload, heritage)
        workflow.due_ns = shelf.port.wall_ns + nanoseconds(self._settings.rerun_after)
        self._reruns -= 1
