"""State machines that are replayed from the log: one for each name, from the records with that tag.

A record's auxiliary data is the state after it, so a replay starts at the last record that has any. Failing
that it starts at a checkpoint, which garbage collection appends before it trims. A state is bytes, and starts
empty.
"""

from contextlib import suppress

import msgspec

from tailtwin.logbook.errors import Expired
from tailtwin.logbook.messages import Found
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shelf import Retrimmed, Shelf

CHECKPOINT_MARK = "\0"  # begins the tag of a name's checkpoints
STATES_REMEMBERED = 64  # of a long replay, the last


class Checkpoint(msgspec.Struct, array_like=True):
    before: int
    state: bytes


_decode_checkpoint = msgspec.msgpack.Decoder(Checkpoint).decode


class Machine:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    async def apply(self, shelf: Shelf, name: str, state: bytes, seqnum: int) -> bytes:
        """The state after a record."""
        raise NotImplementedError

    def needs(self, state: bytes) -> int:
        """The first record that may be read from this state on, beyond those that are applied."""
        return END

    async def compacted(self, shelf: Shelf, name: str, state: bytes, before: int) -> bytes:
        """What a checkpoint holds. If that is empty, none is written."""
        return state

    async def state(self, name: str, before: int = END) -> bytes:
        """The state after all the records below `before`."""
        while True:
            found = await self.shelf.find(name, before, False, False, name)
            if found.aux is not None and self.needs(found.aux) >= found.floor:
                return found.aux
            if before < found.floor:
                raise Expired("the snapshot is too old: raise logbook.retention, or finish sooner")
            with suppress(Retrimmed):
                if found.floor == self.shelf.floor:
                    return await self._replay(self.shelf.pinned(), name, before, found)

    async def checkpoint(self, shelf: Shelf, name: str, before: int) -> Checkpoint:
        """One from which a replay up to `before` finds every record that it needs."""
        found = await shelf.find(CHECKPOINT_MARK + name, END, False)
        while found.entry:
            checkpoint = _decode_checkpoint(found.entry.data)
            if shelf.floor <= checkpoint.before <= before and self.needs(checkpoint.state) >= shelf.floor:
                return checkpoint
            found = await shelf.find(CHECKPOINT_MARK + name, found.seqnum, False)
        return Checkpoint(max(1, shelf.floor), b"")

    async def _replay(self, shelf: Shelf, name: str, before: int, found: Found) -> bytes:
        checkpoint = await self.checkpoint(shelf, name, before)
        state, missing = checkpoint.state, []
        while found.seqnum >= checkpoint.before:
            if found.aux is not None and self.needs(found.aux) >= shelf.floor:
                state = found.aux
                break
            missing.append(found.seqnum)
            found = await shelf.find(name, found.seqnum, False, False, name)
        while missing:
            seqnum = missing.pop()
            state = await self.apply(shelf, name, state, seqnum)
            if len(missing) < STATES_REMEMBERED:
                shelf.remember(seqnum, name, state)
        return state


async def data_at(shelf: Shelf, seqnum: int) -> bytes:
    """Of a record that is known to be in a pinned book."""
    entry = (await shelf.find(None, seqnum, True)).entry
    assert entry is not None
    return entry.data
