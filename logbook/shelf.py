"""One LogBook as the libraries use it: no checks on arguments, and a view of its floor."""

from collections.abc import Awaitable
from typing import Any

import msgspec

from tailtwin.logbook.errors import LogError
from tailtwin.logbook.messages import Answer, Append, Failed, Found, Read, SetAux, Tag
from tailtwin.logbook.port import Port
from tailtwin.logbook.reading import from_cache
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.terms import FAMILY_MARK

MAX_ENTRY_BYTES = 64 * 2**20

encode = msgspec.msgpack.Encoder().encode


class Retrimmed(Exception):
    """The book was trimmed in the middle of a replay, which must start again."""


class Cursor:
    """A function's position in a family of LogBooks, which share a physical log and so an order."""

    __slots__ = ("position",)

    def __init__(self, position: int = 0) -> None:
        self.position = position


class Shelf:
    __slots__ = ("_pinned_floor", "cursor", "floor", "name", "port")

    def __init__(self, port: Port, name: str, cursor: Cursor, pinned_floor: int | None = None) -> None:
        self.port, self.name, self.cursor = port, name, cursor
        self.floor = pinned_floor or 0  # as of the last read
        self._pinned_floor = pinned_floor

    @property
    def family(self) -> str:
        return self.name.partition(FAMILY_MARK)[0]

    def sibling(self, *parts: str) -> "Shelf":
        """A library's book beside the user's, so that neither sees or trims the other's records."""
        return Shelf(self.port, FAMILY_MARK.join([self.family, *parts]), self.cursor)

    def pinned(self) -> "Shelf":
        """The same book, but a read raises `Retrimmed` if the floor has moved."""
        return Shelf(self.port, self.name, self.cursor, self.floor)

    def append(self, tags: tuple[Tag, ...], data: bytes, trim_before: int = 0) -> Awaitable[int]:
        if len(data) > MAX_ENTRY_BYTES:
            raise ValueError(
                f"this would be a record of {len(data):,} bytes; the limit is {MAX_ENTRY_BYTES:,}"
            )
        return self._appended(self.port.ask(Append(self.name, tags, data, trim_before)))

    async def append_all(self, records: list[tuple[tuple[Tag, ...], bytes]]) -> None:
        """All at once, so that they can share a sync."""
        for asked in [self.port.ask(Append(self.name, tags, data)) for tags, data in records]:
            await self._appended(asked)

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
        port, cursor = self.port, self.cursor
        place = port.index and port.index.find(self.name, tag, bound, forward, cursor.position)
        found: Any = from_cache(port.cache, place, with_entry, aux_name) if place else None
        if found is None or (wait_ns and not found.seqnum):
            found = await port.ask(
                Read(self.name, tag, bound, forward, cursor.position, with_entry, aux_name, wait_ns)
            )
            if type(found) is Failed:
                raise LogError(found.reason)
        elif pause := port.after_direct_read():
            await pause
        if found.position > cursor.position:
            cursor.position = found.position
        if found.floor != self.floor:
            if self._pinned_floor is not None:
                raise Retrimmed
            self.floor = max(self.floor, found.floor)
        if port.unsent_aux and aux_name and found.aux is None:
            found.aux = port.unsent_aux.get((found.seqnum, aux_name))
        return found

    def aux_in_place(self, tag: str, before: int) -> bytes | None:
        """Of a tag's last record, if that takes no waiting; empty if it never had any record."""
        port, cursor = self.port, self.cursor
        place = port.index and port.index.find(self.name, tag, before, False, cursor.position)
        if not place:
            return None
        seqnum, _, floor, cursor.position = place
        return port.cache.get(seqnum, tag) if seqnum else None if floor else b""

    async def end(self, tag: Tag | None = None) -> int:
        """A bound above every record that can be seen now."""
        found = await self.find(tag, END, False, False)
        return max(found.seqnum + 1, found.floor)

    def remember(self, seqnum: int, name: str, aux: bytes) -> None:
        if self.port.settings.aux:
            self.port.tell(SetAux(seqnum, name, aux))

    async def _appended(self, asked: Awaitable[Answer]) -> int:
        seqnum: Any = await asked
        if type(seqnum) is Failed:
            raise LogError(seqnum.reason)
        if seqnum >= self.cursor.position:
            self.cursor.position = seqnum + 1
        return seqnum
