# cython: boundscheck=True, wraparound=True
"""State machines that are replayed from the log: one for each name, from the records with that tag.

A record's auxiliary data is the state after it, so a replay starts at the last record that has any. Failing
that it starts at a checkpoint, which garbage collection appends before it trims. A state is bytes, and starts
empty.
"""

import cython
import msgspec

from tailtwin.logbook.errors import Expired
from tailtwin.logbook.messages import Found
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shelf import Retrimmed, Shelf, encode

CHECKPOINT_MARK = "\0"  # begins the tag of a name's checkpoints
STATES_REMEMBERED = 64  # of a long replay, the last


class Checkpoint(msgspec.Struct, array_like=True, gc=False):
    """One name's. It is also the auxiliary data of the bundle that has it, under that name's tag."""

    before: int
    state: bytes


class Bundle(msgspec.Struct, array_like=True):
    """A record of checkpoints. Most states are so small that one record each would cost far more."""

    before: int
    states: dict[str, bytes]  # by tag


_decode_checkpoint = msgspec.msgpack.Decoder(Checkpoint).decode
_decode_bundle = msgspec.msgpack.Decoder(Bundle).decode


@cython.cclass
class Machine:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    async def apply(self, shelf: Shelf, name: str, state: bytes, seqnum: int) -> bytes:
        """The state after a record."""
        raise NotImplementedError

    async def apply_all(self, shelf: Shelf, name: str, state: bytes, seqnums: list[int]) -> bytes:
        """It also remembers the states that later reads are likely to want."""
        for left, seqnum in enumerate(seqnums, -len(seqnums)):
            state = await self.apply(shelf, name, state, seqnum)
            if -left <= STATES_REMEMBERED:
                shelf.view.remember(seqnum, name, state)
        return state

    def needs(self, state: bytes) -> int:
        """The first record that may be read from this state on, beyond those that are applied."""
        return END

    async def compacted(self, shelf: Shelf, name: str, state: bytes, before: int) -> bytes:
        """What a checkpoint holds. If that is empty, none is written."""
        return state

    async def state(self, name: str, before: int = END) -> bytes:
        """The state after all the records below `before`."""
        if (state := self.state_at_hand(name, before)) is not None:
            if pause := self.shelf.port.after_direct_read():
                await pause
            return state
        while True:
            found = await self.shelf.find(name, before, False, False, name)
            if found.aux is not None and self.needs(found.aux) >= found.floor:
                return found.aux
            if before < found.floor:
                raise Expired("the snapshot is too old: raise logbook.retention, or finish sooner")
            if found.floor == self.shelf.floor:
                try:
                    return await self._replay(self.shelf.pinned(), name, before, found)
                except Retrimmed:
                    continue

    def state_at_hand(self, name: str, before: int) -> bytes | None:
        """What `state` would give, if that takes no waiting and no replay."""
        shelf = self.shelf
        seqnum = shelf.locate(name, before, False)
        floor = shelf.floor
        if seqnum > 0:
            state = shelf.view.aux(seqnum, name)
            return state if state is not None and self.needs(state) >= floor else None
        if seqnum < 0 or before < floor:
            return None
        if not floor:
            return b""
        tag = CHECKPOINT_MARK + name
        seqnum = shelf.locate(tag, END, False)
        if seqnum < 0 or shelf.floor != floor:
            return None
        if not seqnum:
            return b""
        aux = shelf.view.aux(seqnum, tag)
        checkpoint = None if aux is None else _decode_checkpoint(aux)
        return checkpoint.state if checkpoint and self._can_start_at(checkpoint, floor, before) else None

    async def checkpoint(self, shelf: Shelf, name: str, before: int) -> Checkpoint:
        """One from which a replay up to `before` finds every record that it needs."""
        tag = CHECKPOINT_MARK + name
        found = await shelf.find(tag, END, False, False, tag)
        while found.seqnum:
            if found.aux is None:
                bundle = _decode_bundle(await shelf.data_at(found.seqnum))
                checkpoint = Checkpoint(bundle.before, bundle.states[tag])
                shelf.view.remember(found.seqnum, tag, encode(checkpoint))
            else:
                checkpoint = _decode_checkpoint(found.aux)
            if self._can_start_at(checkpoint, shelf.floor, before):
                return checkpoint
            found = await shelf.find(tag, found.seqnum, False, False, tag)
        return Checkpoint(max(1, shelf.floor), b"")

    async def save(self, bundles: list[Bundle]) -> None:
        shelf = self.shelf
        seqnums = await shelf.append_all([(tuple(bundle.states), encode(bundle)) for bundle in bundles])
        for seqnum, bundle in zip(seqnums, bundles, strict=True):
            for tag, state in bundle.states.items():
                shelf.view.remember(seqnum, tag, encode(Checkpoint(bundle.before, state)))
        shelf.port.share_aux()

    def _can_start_at(self, checkpoint: Checkpoint, floor: int, before: int) -> bool:
        return floor <= checkpoint.before <= before and self.needs(checkpoint.state) >= floor

    async def _replay(self, shelf: Shelf, name: str, before: int, found: Found) -> bytes:
        checkpoint = await self.checkpoint(shelf, name, before)
        state, missing = checkpoint.state, []
        while found.seqnum >= checkpoint.before:
            if found.aux is not None and self.needs(found.aux) >= shelf.floor:
                state = found.aux
                break
            missing.append(found.seqnum)
            found = await shelf.find(name, found.seqnum, False, False, name)
        if missing:
            state = await self.apply_all(shelf, name, state, missing[::-1])
        shelf.port.share_aux()
        return state
