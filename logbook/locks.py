"""Locks as chains in the log: a change counts only if it names the chain's last link as its predecessor."""

import msgspec

from tailtwin.logbook.machine import Machine
from tailtwin.logbook.shelf import Shelf, encode

BOOK = "locks"


class Link(msgspec.Struct, array_like=True):
    """As a record, `seqnum` is its predecessor's. As a lock's state, it is the last link's own."""

    seqnum: int = 0
    holder: str | None = None
    workflow: str | None = None  # If that has ended, garbage collection frees the lock.
    is_last: bool = False  # The chain starts afresh, so that a free lock takes no room.


_decode = msgspec.msgpack.Decoder(Link).decode


class Locks(Machine):
    async def apply(self, shelf: Shelf, name: str, state: bytes, seqnum: int) -> bytes:
        link = _decode(await shelf.data_at(seqnum))
        if link.seqnum != (_decode(state).seqnum if state else 0):
            return state
        return b"" if link.is_last else encode(Link(seqnum, link.holder, link.workflow))

    async def last_link(self, name: str) -> Link:
        state = await self.state(name)
        return _decode(state) if state else Link()

    async def try_acquire(self, name: str, holder: str, workflow: str) -> bool:
        while (last := await self.last_link(name)).holder is None:
            await self.shelf.append((name,), encode(Link(last.seqnum, holder, workflow)))
        return last.holder == holder

    async def acquire(self, name: str, holder: str, workflow: str, wait_ns: int) -> bool:
        """Like `try_acquire`, but on failure it first waits for the lock to change."""
        seen = await self.shelf.end(name)
        if await self.try_acquire(name, holder, workflow):
            return True
        await self.shelf.find(name, seen, True, False, None, wait_ns)
        return False

    async def release(self, holder: str, *names: str) -> None:
        links = [(name, await self.last_link(name)) for name in names]
        await self.shelf.append_all(
            [((name,), encode(Link(last.seqnum))) for name, last in links if last.holder == holder]
        )
