"""The libraries' housekeeping, which an engine runs for the LogBooks that it tends."""

from contextlib import suppress

from tailtwin.logbook import locks, queues, store, workflow
from tailtwin.logbook.compaction import Compactor, LockCompactor, ObjectCompactor, QueueCompactor
from tailtwin.logbook.engine import Engine
from tailtwin.logbook.errors import LogError
from tailtwin.logbook.port import Port
from tailtwin.logbook.recovery import Recoverer, Runner
from tailtwin.logbook.shelf import Cursor, Retrimmed, Shelf
from tailtwin.logbook.terms import FAMILY_MARK
from tailtwin.model.units import SECOND, nanoseconds

# What is known of an idle LogBook is forgotten, but not so soon that reading it all again would matter.
LEAST_IDLE_NS = 60 * SECOND
IDLE_PER_SWEEPING = 100

_COMPACTORS = {locks.BOOK: LockCompactor, queues.BOOK: QueueCompactor, store.BOOK: ObjectCompactor}


class _Family:
    """The books that the libraries keep beside one LogBook."""

    def __init__(self, port: Port, name: str, runner: Runner) -> None:
        self._shelf = Shelf(port, name, Cursor())
        self._recoverer = Recoverer(self._shelf.sibling(workflow.BOOK), runner)
        self._compactors: dict[tuple[str, ...], Compactor] = {}
        self._changed: dict[tuple[str, ...], None] = {}
        self._sweeping_ns = self._swept_at_ns = 0

    def is_stale(self, now_ns: int) -> bool:
        return now_ns - self._swept_at_ns > max(LEAST_IDLE_NS, IDLE_PER_SWEEPING * self._sweeping_ns)

    def note_change(self, *parts: str) -> None:
        if parts[0] in _COMPACTORS:
            if parts not in self._compactors:
                self._compactors[parts] = _COMPACTORS[parts[0]](self._shelf.sibling(FAMILY_MARK.join(parts)))
            self._changed[parts] = None

    async def sweep(self) -> bool:
        """Return whether there is more to do even if nothing changes."""
        began_ns = self._shelf.port.wall_ns
        compactors = [self._compactors[parts] for parts in self._changed]
        for compactor in compactors:
            await compactor.look()
        # In this order, a workflow that was seen to hold something is also seen to have started.
        await self._recoverer.scan()
        for compactor in compactors:
            await compactor.tidy(self._recoverer.unfinished, self._recoverer.oldest_start)
        await self._recoverer.tidy()
        self._changed = {parts: None for parts in self._changed if not self._compactors[parts].is_idle}
        self._swept_at_ns = self._shelf.port.wall_ns
        self._sweeping_ns += self._swept_at_ns - began_ns
        return bool(self._changed) or not self._recoverer.is_idle


async def keep_house(engine: Engine, port: Port, runner: Runner) -> None:
    """For ever. It keeps nothing that it could not read again, and several may tend one book at once."""
    families: dict[str, _Family] = {}
    busy: dict[str, None] = {}
    forget_at_ns = 0
    while True:
        await port.sleep(nanoseconds(port.settings.gc_interval))
        for book in engine.take_changed_books():
            name, *parts = book.split(FAMILY_MARK)
            if name not in families:
                families[name] = _Family(port, name, runner)
            families[name].note_change(*parts)
            busy[name] = None
        for name in list(filter(engine.tends, busy)):
            with suppress(LogError, Retrimmed):
                if not await families[name].sweep():
                    del busy[name]
        if (now_ns := port.wall_ns) >= forget_at_ns:
            families = {
                name: own for name, own in families.items() if name in busy or not own.is_stale(now_ns)
            }
            forget_at_ns = now_ns + LEAST_IDLE_NS
