"""The state machine of a queue's shard: which message each pop gets, and who has which on lease.

Messages are tagged with their shard's number, and are not replayed: the state holds a cursor into them. The
commands are tagged with that number as text.
"""

import msgspec

from tailtwin.logbook.machine import Machine, data_at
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

    def leased_to(self, owner: str) -> int:
        return next((seqnum for seqnum, lease in self.leases.items() if lease.owner == owner), 0)

    def lapsed(self, now_ns: int) -> int:
        return next((seqnum for seqnum, lease in self.leases.items() if lease.until_ns <= now_ns), 0)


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
        return _unpacked(await self.state(str(number)), 0)

    def needs(self, state: bytes) -> int:
        """A state begins with this, as it is asked for far more often than the rest."""
        return int.from_bytes(state[:8])

    async def next_message(self, shelf: Shelf, number: int, shard: Shard, before: int = END) -> int:
        """Move the cursor to the next message below `before`, and return it; 0 if there is none."""
        while 0 < (seqnum := (await shelf.find(number, shard.cursor, True, False)).seqnum) < before:
            shard.cursor = seqnum
            if seqnum not in shard.void:
                return seqnum
            shard.void.remove(seqnum)
            shard.cursor += 1
        return 0

    async def apply(self, shelf: Shelf, name: str, state: bytes, seqnum: int) -> bytes:
        shard = _unpacked(state, shelf.floor)
        match _decode_command(await data_at(shelf, seqnum)):
            case Pop(now_ns, lease) if not shard.leased_to(lease.owner):
                if message := shard.lapsed(now_ns):
                    lease.deliveries += shard.leases[message].deliveries
                    shard.leases[message] = lease
                elif message := await self.next_message(shelf, int(name), shard, seqnum):
                    shard.leases[message], shard.cursor = lease, message + 1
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
        return _packed(shard)

    async def compacted(self, shelf: Shelf, name: str, state: bytes, before: int) -> bytes:
        shard = _unpacked(state, shelf.floor)
        shard.cursor = await self.next_message(shelf, int(name), shard, before) or before
        return _packed(shard)


def _packed(shard: Shard) -> bytes:
    return next(iter(shard.leases), shard.cursor).to_bytes(8) + encode(shard)


def _unpacked(state: bytes, floor: int) -> Shard:
    return _decode_shard(state[8:]) if state else Shard(floor)
