"""`ctx.log`: a LogBook as handlers see it."""

from collections.abc import Iterable

import msgspec

from tailtwin.logbook.arguments import as_bound, as_data, as_name, as_tag, as_tags, as_time_ns
from tailtwin.logbook.messages import Found, SetAux, Tag
from tailtwin.logbook.port import Port
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shelf import Cursor, Shelf


class Record(msgspec.Struct, gc=False):
    seqnum: int
    data: bytes
    tags: tuple[Tag, ...]
    aux: bytes | None


class LogBook:
    """Its reads never go back in time, and see its own appends. Any call may raise `LogError`."""

    __slots__ = ("_aux_name", "_opened", "shelf")

    def __init__(
        self, port: Port, name: str, cursor: Cursor, opened: dict[str, Cursor] | None = None
    ) -> None:
        self.shelf = Shelf(port, name, cursor)
        self._aux_name = "\0" + name  # No library's name for auxiliary data is like this.
        self._opened = opened or {name: cursor}

    @property
    def name(self) -> str:
        return self.shelf.name

    def open(self, name: str | int) -> "LogBook":
        """Another LogBook. Assign it to `ctx.log` to have the libraries and the children use it too."""
        name = as_name(name, "a LogBook's name")
        return LogBook(self.shelf.port, name, self._opened.setdefault(name, Cursor()), self._opened)

    async def append(self, data: bytes, tags: Tag | Iterable[Tag] | None = None) -> int:
        """Return the record's sequence number, once it is durable and ordered."""
        return await self.shelf.append(as_tags(tags), as_data(data, "a record"))

    async def read_next(
        self, min_seqnum: int = 0, tag: Tag | None = None, *, timeout: str | float = 0
    ) -> Record | None:
        """The first record at or after `min_seqnum`. With a `timeout`, wait that long for one."""
        tag, wait_ns = tag if tag is None else as_tag(tag), as_time_ns(timeout) if timeout else 0
        return _record(await self.shelf.find(tag, as_bound(min_seqnum), True, True, self._aux_name, wait_ns))

    async def read_prev(self, max_seqnum: int = END, tag: Tag | None = None) -> Record | None:
        """The last record at or before `max_seqnum`."""
        tag = tag if tag is None else as_tag(tag)
        return _record(await self.shelf.find(tag, as_bound(max_seqnum + 1), False, True, self._aux_name))

    async def check_tail(self, tag: Tag | None = None) -> Record | None:
        """The last record."""
        tag = tag if tag is None else as_tag(tag)
        return _record(await self.shelf.find(tag, END, False, True, self._aux_name))

    async def trim(self, seqnum: int) -> None:
        """Delete the records before `seqnum`. Later appends are never affected."""
        if before := as_bound(seqnum):
            await self.shelf.trim(before)

    async def set_aux(self, seqnum: int, aux: bytes) -> None:
        """Cache something beside a record, on this node, for as long as there is room."""
        request = SetAux({(as_bound(seqnum), self._aux_name): as_data(aux, "auxiliary data")})
        if self.shelf.port.settings.aux:
            await self.shelf.port.ask(request)


def _record(found: Found) -> Record | None:
    entry = found.entry
    return None if entry is None else Record(found.seqnum, entry.data, entry.tags, found.aux)
