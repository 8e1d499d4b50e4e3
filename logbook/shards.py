# cython: boundscheck=True, wraparound=True
"""The state machine of a queue's shard: which message each pop gets, and who has which on lease.

Messages are tagged with their shard's number, and are not replayed: the state holds a cursor into them. The
commands are tagged with that number as text.
"""

from functools import lru_cache

import cython
import msgspec

from tailtwin.logbook.machine import Machine
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shelf import Shelf, encode

NEWS = -1  # the tag of whatever may give a waiting pop a message


class Lease(msgspec.Struct, array_like=True):
    owner: str
    workflow: str | None  # A workflow's lease lasts until the workflow ends.
    until_ns: int
    deliveries: int


class Shard(msgspec.Struct, array_like=True):
    cursor: int  # No message from here on has been popped.
    leases: dict[int, Lease] = {}  # by the message's seqnum, in order
    tokens: dict[int, str] = {}  # each lets one workflow push once
    void: list[int] = []  # pushes ahead of the cursor whose token was spent

    @cython.locals(owner=str)
    def leased_to(self, owner: str) -> int:
        for seqnum, lease in self.leases.items():
            if lease.owner == owner:
                return seqnum
        return 0

    def lapsed(self, now_ns: int) -> int:
        for seqnum, lease in self.leases.items():
            if lease.until_ns <= now_ns:
                return seqnum
        return 0

    def move_to(self, cursor: int) -> None:
        self.cursor, self.void = cursor, [seqnum for seqnum in self.void if seqnum >= cursor]


class _Command(msgspec.Struct, array_like=True, tag=True):
    pass


class Push(_Command):
    data: bytes
    token: int = 0


class Pop(_Command):
    now_ns: int
    lease: Lease


class Ack(_Command):
    seqnum: int


class Release(_Command):
    seqnum: int
    owner: str


class Reserve(_Command):
    workflow: str


class Cancel(_Command):
    token: int


_decode_command = msgspec.msgpack.Decoder(Push | Pop | Ack | Release | Reserve | Cancel).decode
_decode_shard = msgspec.msgpack.Decoder(Shard).decode


class Shards(Machine):
    async def shard(self, number: int) -> Shard:
        """Others may be given the same object, so it is not to be changed."""
        return _shared(await self.state(str(number)))

    def needs(self, state: bytes) -> int:
        """A state begins with this, as it is asked for far more often than the rest."""
        return int.from_bytes(state[:8])

    async def has_message(self, number: int, shard: Shard) -> bool:
        """One that has never been popped."""
        return bool(await _next_message(self.shelf, number, shard, END))

    async def apply_all(self, shelf: Shelf, name: str, state: bytes, seqnums: list[int]) -> bytes:
        """Nobody asks for a shard's past, so the state is unpacked, packed and remembered only once."""
        shard = _unpacked(state, shelf.floor)
        for seqnum in seqnums:
            match _decode_command(await shelf.data_at(seqnum)):
                case Pop(now_ns, lease) if not shard.leased_to(lease.owner):
                    if message := shard.lapsed(now_ns):
                        lease.deliveries += shard.leases[message].deliveries
                        shard.leases[message] = lease
                    elif message := await _next_message(shelf, int(name), shard, seqnum):
                        shard.leases[message] = lease
                        shard.move_to(message + 1)
                case Ack(message):
                    shard.leases.pop(message, None)
                case Release(message, owner) if (held := shard.leases.get(message)) and held.owner == owner:
                    shard.leases[message] = Lease("", None, 0, held.deliveries)
                case Reserve(workflow):
                    shard.tokens[seqnum] = workflow
                case Cancel(token):
                    shard.tokens.pop(token, None)
                case Push(_, token) if not shard.tokens.pop(token, None):
                    shard.void.append(seqnum)
        state = _packed(shard)
        shelf.view.remember(seqnums[-1], name, state)
        return state

    async def compacted(self, shelf: Shelf, name: str, state: bytes, before: int) -> bytes:
        shard = _unpacked(state, shelf.floor)
        shard.move_to(await _next_message(shelf, int(name), shard, before) or before)
        return _packed(shard)


async def _next_message(shelf: Shelf, number: int, shard: Shard, before: int) -> int:
    """The first from the cursor on that is below `before`; 0 if there is none."""
    seqnum = (await shelf.find(number, shard.cursor, True, False)).seqnum
    while seqnum in shard.void:
        seqnum = (await shelf.find(number, seqnum + 1, True, False)).seqnum
    return seqnum if seqnum < before else 0


def _packed(shard: Shard) -> bytes:
    return next(iter(shard.leases), shard.cursor).to_bytes(8) + encode(shard)


def _unpacked(state: bytes, floor: int) -> Shard:
    return _decode_shard(state[8:]) if state else Shard(floor)


@lru_cache(maxsize=16)
def _shared(state: bytes) -> Shard:
    """The pops that one sync has ordered all look for their messages in the same state."""
    return _unpacked(state, 0)
