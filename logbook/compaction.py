# cython: boundscheck=True, wraparound=True, annotation_typing=False
"""Garbage collection of state machines: checkpoint each one, then trim what came before."""

from collections.abc import Container

import cython

from tailtwin.logbook.locks import Link, Locks
from tailtwin.logbook.machine import CHECKPOINT_MARK, Bundle, Machine
from tailtwin.logbook.messages import Tag
from tailtwin.logbook.objects import HORIZON, Objects
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shards import NEWS, Cancel, Release, Shards
from tailtwin.logbook.shelf import Shelf, encode
from tailtwin.model.units import nanoseconds, size_bytes

_BUNDLE_BYTES = cython.declare(cython.longlong, 4096)  # A read that misses the cache decodes a whole one.
_BUNDLES_AT_ONCE = cython.declare(cython.longlong, 8)
_OVERHEAD_BYTES = cython.declare(cython.longlong, 64)  # of a record, and of each checkpoint in a bundle

Chore = tuple[str, tuple[Tag, ...], bytes]  # a record to append if that workflow has ended


class Compactor:
    """Each `look` is followed by a scan of the workflows, and then by `tidy`."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._shelf = machine, machine.shelf
        self._names: dict[str, int] = {}  # each with its last record
        self._watched: dict[str, None] = {}  # changed of late, or held by a workflow
        self._chores: list[Chore] = []
        self._unread = self._new_bytes = self._kept_bytes = 0

    @property
    def is_idle(self) -> bool:
        return not self._watched

    async def look(self) -> None:
        await self._scan(self._shelf)
        self._chores, watched, self._watched = [], self._watched, {}
        for name in watched:
            if chores := await self._chores_of(name):
                self._chores += chores
                self._watched[name] = None

    async def tidy(self, unfinished: Container[str], oldest_start: int) -> None:
        """Free what ended workflows still hold, and compact if that would pay."""
        await self._shelf.append_all([chore[1:] for chore in self._chores if chore[0] not in unfinished])
        if self._is_due():
            self._new_bytes = 0
            await self._compact(await self._shelf.end())

    async def _chores_of(self, name: str) -> list[Chore]:
        return []

    def _name_of(self, tag: Tag) -> str | None:
        return tag.removeprefix(CHECKPOINT_MARK) if isinstance(tag, str) else None

    def _is_due(self) -> bool:
        """Checkpoints never cost more than the records that they replace."""
        settings = self._shelf.port.settings
        return settings.gc and self._new_bytes >= max(self._kept_bytes, size_bytes(settings.gc_after))

    async def _scan(self, shelf: Shelf) -> None:
        end = await shelf.end()
        while self._unread < end:
            found = await shelf.find(None, self._unread, True)
            if found.entry is None:
                break
            self._unread = found.seqnum + 1
            tags, record_bytes = found.entry.tags, _OVERHEAD_BYTES + len(found.entry.data)
            if str(tags[0]).startswith(CHECKPOINT_MARK):
                self._kept_bytes += record_bytes + _OVERHEAD_BYTES * (len(tags) - 1)
            else:
                self._new_bytes += record_bytes
            for name in filter(None, map(self._name_of, tags)):
                self._names[name], self._watched[name] = found.seqnum, None

    async def _compact(self, before: int) -> None:
        """Raises `Retrimmed` or `Expired` if another collector gets there first."""
        shelf, floor = self._shelf.pinned(), before
        await self._scan(shelf)
        self._kept_bytes = 0
        bundles: list[Bundle] = []
        forgotten, room_bytes = [], 0
        for name, last_seqnum in self._names.items():
            state = await self._machine.state(name, before)
            state = await self._machine.compacted(shelf, name, state, before)
            if not state:
                forgotten += [name] if last_seqnum < before else []
                continue
            floor = min(floor, self._machine.needs(state))
            size_bytes = _OVERHEAD_BYTES + len(name) + len(state)
            if size_bytes > room_bytes:
                if len(bundles) == _BUNDLES_AT_ONCE:
                    await self._machine.save(bundles)
                    bundles = []
                bundles.append(Bundle(before, {}))
                room_bytes = _BUNDLE_BYTES
            bundles[-1].states[CHECKPOINT_MARK + name] = state
            room_bytes -= size_bytes
        await self._machine.save(bundles)
        await shelf.trim(floor)
        for name in forgotten:
            del self._names[name]


class LockCompactor(Compactor):
    def __init__(self, shelf: Shelf) -> None:
        self._locks = Locks(shelf)
        super().__init__(self._locks)

    async def _chores_of(self, name: str) -> list[Chore]:
        last = await self._locks.last_link(name)
        return [(last.workflow, (name,), encode(Link(last.seqnum)))] if last.workflow else []

    async def _compact(self, before: int) -> None:
        links = [(name, await self._locks.last_link(name)) for name in self._names]
        free = [(name, last.seqnum) for name, last in links if last.seqnum and last.holder is None]
        await self._shelf.append_all([((name,), encode(Link(seqnum, is_last=True))) for name, seqnum in free])
        await super()._compact(await self._shelf.end())


class QueueCompactor(Compactor):
    def __init__(self, shelf: Shelf) -> None:
        self._shards = Shards(shelf)
        super().__init__(self._shards)

    def _name_of(self, tag: Tag) -> str | None:
        return None if tag == NEWS else super()._name_of(str(tag))

    async def _chores_of(self, name: str) -> list[Chore]:
        shard = await self._shards.shard(int(name))
        chores: list[Chore] = [
            (owner, (name,), encode(Cancel(token))) for token, owner in shard.tokens.items()
        ]
        return chores + [
            (lease.workflow, (name, NEWS), encode(Release(seqnum, lease.owner)))
            for seqnum, lease in shard.leases.items()
            if lease.workflow
        ]


class ObjectCompactor(Compactor):
    """Transactions read the past, so it marks a horizon, and compacts there after the retention."""

    def __init__(self, shelf: Shelf) -> None:
        super().__init__(Objects(shelf))
        self._horizon = self._due_ns = 0

    @property
    def is_idle(self) -> bool:
        return not self._horizon and not self._is_due()

    async def look(self) -> None:
        """No workflow holds an object, so there are no chores."""
        await self._scan(self._shelf)
        self._watched.clear()

    def _name_of(self, tag: Tag) -> str | None:
        name = super()._name_of(tag)
        return None if name and name.startswith(CHECKPOINT_MARK) else name  # a workflow's mark on its commit

    async def tidy(self, unfinished: Container[str], oldest_start: int) -> None:
        shelf = self._shelf
        if not self._horizon and self._is_due():
            previous = (await shelf.find(HORIZON, END, False, False)).seqnum
            horizon = await shelf.append((HORIZON,), previous.to_bytes(8))
            # It will stand for all those before it, which it cannot if another collector's came between.
            if (await shelf.find(HORIZON, horizon, False, False)).seqnum == previous:
                self._horizon, self._new_bytes = horizon, 0
                self._due_ns = shelf.port.wall_ns + nanoseconds(shelf.port.settings.retention)
        elif self._horizon and shelf.port.wall_ns >= self._due_ns and oldest_start > self._horizon:
            horizon, self._horizon = self._horizon, 0
            if horizon >= shelf.floor:
                await self._compact(horizon)
