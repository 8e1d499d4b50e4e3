# cython: boundscheck=True, wraparound=True
"""One LogBook as the libraries use it: no checks on arguments, and a view of its floor."""

from collections.abc import Awaitable
from typing import Any

import cython
import msgspec

from tailtwin.logbook.errors import LogError
from tailtwin.logbook.messages import Answer, Append, Failed, Found, Read, Tag
from tailtwin.logbook.port import Port
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.terms import FAMILY_MARK

MAX_ENTRY_BYTES = 64 * 2**20

encode = msgspec.msgpack.Encoder().encode


class Retrimmed(Exception):
    """The book was trimmed in the middle of a replay, which must start again."""


@cython.cclass
class Cursor:
    """A function's position in a family of LogBooks, which share a physical log and so an order."""

    def __init__(self, position: int = 0) -> None:
        self.position = position


@cython.cclass
class Shelf:
    def __init__(self, port: Port, name: str, cursor: Cursor) -> None:
        self.port, self.view, self.cursor = port, port.view, cursor
        self.name = self.family = name
        self.floor = 0  # as of the last read
        self._is_pinned = False

    def sibling(self, part: str) -> "Shelf":
        """A library's book beside the user's, so that neither sees or trims the other's records."""
        return self._copy(f"{self.family}{FAMILY_MARK}{part}")

    def pinned(self) -> "Shelf":
        """The same book, but a read raises `Retrimmed` if the floor has moved."""
        shelf = self._copy(self.name)
        shelf.floor, shelf._is_pinned = self.floor, True
        return shelf

    def append(self, tags: tuple[Tag, ...], data: bytes, trim_before: int = 0) -> Awaitable[int]:
        if len(data) > MAX_ENTRY_BYTES:
            raise ValueError(
                f"this would be a record of {len(data):,} bytes; the limit is {MAX_ENTRY_BYTES:,}"
            )
        return self._appended(self.port.ask(Append(self.name, tags, data, trim_before)))

    async def append_all(self, records: list[tuple[tuple[Tag, ...], bytes]]) -> list[int]:
        """All at once, so that they can share a sync."""
        asked = [self.port.ask(Append(self.name, tags, data)) for tags, data in records]
        return [await self._appended(answer) for answer in asked]

    async def trim(self, before: int) -> None:
        await self.append((), b"", before)

    async def find(
        self,
        tag: Tag | None,
        bound: int,
        forward: bool,
        with_entry: bool = True,
        aux_name: str | None = None,
        wait_ns: int = 0,
    ) -> Found:
        """The first record from `bound` on, or the last before it."""
        seqnum = self.locate(tag, bound, forward)
        entry = self.view.entry(seqnum) if with_entry and seqnum > 0 else None
        if seqnum < 0 or (with_entry and entry is None if seqnum else wait_ns):
            read = Read(self.name, tag, bound, forward, self.cursor.position, with_entry, aux_name, wait_ns)
            found: Any = await self.port.ask(read)
            if type(found) is Failed:
                raise LogError(found.reason)
            self._note(found.position, found.floor)
            if aux_name is not None and found.aux is None:
                found.aux = self.view.aux(found.seqnum, aux_name)
            return found
        aux = self.view.aux(seqnum, aux_name) if seqnum and aux_name is not None else None
        found = Found(seqnum, self.floor, self.cursor.position, entry, aux)
        if pause := self.port.after_direct_read():
            await pause
        return found

    def locate(self, tag: Tag | None, bound: int, forward: bool) -> int:
        """The sequence number that `find` would give, or -1 if the index cannot be read in place now."""
        if self.view.index is None:
            return -1
        place = self.view.index.locate(self.name, tag, bound, forward, self.cursor.position, False)
        if not place.position:
            return -1
        self._note(place.position, place.floor)
        return place.seqnum

    async def data_at(self, seqnum: int) -> bytes:
        """Of a record that is known to be in a pinned book."""
        entry = self.view.entry(seqnum)
        if entry is None:
            entry = (await self.find(None, seqnum, True)).entry
            assert entry is not None
        elif pause := self.port.after_direct_read():
            await pause
        return entry.data

    async def end(self, tag: Tag | None = None) -> int:
        """A bound above every record that can be seen now."""
        seqnum = self.locate(tag, END, False)
        if seqnum < 0:
            found = await self.find(tag, END, False, False)
            return max(found.seqnum + 1, found.floor)
        end = max(seqnum + 1, self.floor)
        if pause := self.port.after_direct_read():
            await pause
        return end

    def _copy(self, name: str) -> "Shelf":
        shelf = cython.cast(Shelf, Shelf.__new__(Shelf))
        shelf.port, shelf.view, shelf.cursor = self.port, self.view, self.cursor
        shelf.name, shelf.family = name, self.family
        return shelf

    def _note(self, position: int, floor: int) -> int:
        self.cursor.position = max(self.cursor.position, position)
        if floor != self.floor and self._is_pinned:
            raise Retrimmed
        self.floor = max(self.floor, floor)
        return 0

    async def _appended(self, asked: Awaitable[Answer]) -> int:
        seqnum: Any = await asked
        if type(seqnum) is Failed:
            raise LogError(seqnum.reason)
        if seqnum >= self.cursor.position:
            self.cursor.position = seqnum + 1
        return seqnum
