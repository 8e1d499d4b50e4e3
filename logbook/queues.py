# cython: boundscheck=True, wraparound=True
"""`ctx.queue(name)`: a sharded queue, in order within each shard."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from zlib import crc32

import cython
import msgspec

from tailtwin.logbook.arguments import as_data, as_name, as_time_ns
from tailtwin.logbook.errors import LogError
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shards import NEWS, Ack, Cancel, Lease, Pop, Push, Release, Reserve, Shards
from tailtwin.logbook.shelf import Shelf, encode
from tailtwin.logbook.terms import FAMILY_MARK
from tailtwin.logbook.workflow import Workflow

BOOK = "queue"
SHAPES_BOOK = "queues"
MAX_SHARDS = 256
MAX_LEASES = 2048  # of a shard: each command's cost grows with them

_decode_push = msgspec.msgpack.Decoder(Push).decode


@dataclass(slots=True)
class Message:
    id: int
    data: bytes
    shard: int
    deliveries: int  # 1 the first time
    _queue: "Queue | None" = field(repr=False, compare=False)  # None if a workflow's pop has settled it
    _owner: str = field(repr=False, compare=False)

    async def ack(self) -> None:
        """It is dealt with, and is never delivered again."""
        if self._queue:
            await self._queue.command(self.shard, Ack(self.id))

    async def release(self) -> None:
        """End the lease now, so that the next pop gets it."""
        if self._queue:
            await self._queue.command(self.shard, Release(self.id, self._owner), NEWS)


@cython.cclass
class Queue:
    def __init__(
        self, shelf: Shelf, name: str, shards: int | None, workflow: Callable[[str], Workflow | None]
    ) -> None:
        if shards is not None and not (isinstance(shards, int) and 1 <= shards <= MAX_SHARDS):
            raise ValueError(f"a queue has 1 to {MAX_SHARDS} shards, not {shards!r}")
        self.name = as_name(name, "a queue's name")
        self._shelf = shelf.sibling(f"{BOOK}{FAMILY_MARK}{self.name}")
        self._shards, self._wanted_shards, self._workflow = Shards(self._shelf), shards, workflow

    async def push(self, data: bytes, *, key: str | None = None, shard: int | None = None) -> None:
        """Messages with the same `key` go to the same shard. In a workflow, it is pushed exactly once."""
        data, workflow = as_data(data, "a message"), self._workflow("ctx.queue")
        step = workflow.key(f"push:{self.name}") if workflow else ""
        number = (await self._choose(shard, key if key is None else as_name(key, "a key")))[0]
        if workflow is None:
            await self._shelf.append((number, NEWS), encode(Push(data)))
            return
        own: list[int] = []

        async def reserve() -> list[int]:
            own[:] = number, await self.command(number, Reserve(workflow.id))
            return own

        number, token = await workflow.step(step, reserve)
        if token in (await self._shards.shard(number)).tokens:
            await self.command(number, Push(data, token), number, NEWS)
        if own and own[1] != token:
            await self.command(own[0], Cancel(own[1]))

    async def pop(
        self, timeout: str | float = "1s", *, lease: str | float = "30s", shard: int | None = None
    ) -> Message | None:
        """Wait up to `timeout` for a message. It comes again after `lease` unless it is acknowledged.

        In a workflow it needs no acknowledgement: every run gets the same message, and nobody else does.
        """
        timeout_ns, lease_ns, workflow = as_time_ns(timeout), as_time_ns(lease), self._workflow("ctx.queue")
        if not lease_ns:
            raise ValueError("a lease must be longer than 0")
        if workflow is None:
            return await self._take(shard, timeout_ns, self._shelf.port.unique(), None, lease_ns)
        step = workflow.key(f"pop:{self.name}")
        own: list[Message] = []

        async def take() -> object:
            port = self._shelf.port
            deadline_ns = port.wall_ns + timeout_ns
            while step not in workflow.steps:
                wait_ns = min(deadline_ns - port.wall_ns, workflow.patience_ns)
                if message := await self._take(shard, wait_ns, f"{workflow.id}\0{step}", workflow.id, END):
                    own.append(message)
                    return message.id, message.data, message.shard, message.deliveries
                if port.wall_ns >= deadline_ns:
                    break
                await workflow.check()
            return None

        logged = await workflow.step(step, take)
        if own and not (logged and logged[0] == own[0].id):
            await own[0].release()
        if logged is None:
            return None
        seqnum, data, number, deliveries = logged
        if seqnum in (await self._shards.shard(number)).leases:
            await self.command(number, Ack(seqnum))
        return Message(seqnum, data, number, deliveries, None, "")

    async def ack(self, message: Message) -> None:
        await message.ack()

    async def command(self, shard: int, command: object, *more_tags: int) -> int:
        return await self._shelf.append((str(shard), *more_tags), encode(command))

    async def _choose(self, shard: int | None, key: str | None = None) -> list[int]:
        """The shards that may be used, in the order to try them."""
        count = self._shelf.port.queue_shards.get(self._shelf.name) or await self._learn_shape()
        if self._wanted_shards and self._wanted_shards != count:
            raise ValueError(
                f"the queue {self.name!r} was made with {count} shards, not {self._wanted_shards}"
            )
        if shard is not None and not (isinstance(shard, int) and 0 <= shard < count):
            raise ValueError(f"the queue {self.name!r} has shards 0 to {count - 1}, not {shard!r}")
        if shard is not None or count == 1:
            return [shard or 0]
        first = crc32((key or self._shelf.port.unique()).encode())
        return [(first + step) % count for step in range(count)]

    async def _learn_shape(self) -> int:
        """The first to use a queue fixes its number of shards, so that no consumer can overlook one."""
        shapes = self._shelf.sibling(SHAPES_BOOK)
        while (entry := (await shapes.find(self.name, 0, True)).entry) is None:
            await shapes.append(
                (self.name,), encode(self._wanted_shards or self._shelf.port.settings.queue_shards)
            )
        count = self._shelf.port.queue_shards[self._shelf.name] = msgspec.msgpack.decode(entry.data)
        return count

    async def _take(
        self, shard: int | None, timeout_ns: int, owner: str, workflow: str | None, lease_ns: int
    ) -> Message | None:
        port, numbers = self._shelf.port, await self._choose(shard)
        deadline_ns = port.wall_ns + timeout_ns
        attempt = partial(self._try_shard, owner, workflow, lease_ns)
        while True:
            seen, wake_ns = await self._shelf.end(NEWS), deadline_ns
            for number in numbers:
                outcome = await attempt(number)
                if isinstance(outcome, Message):
                    return outcome
                wake_ns = min(wake_ns, outcome)
            if port.wall_ns >= deadline_ns:
                return None
            await self._shelf.find(NEWS, seen, True, False, None, max(1, wake_ns - port.wall_ns))

    async def _try_shard(self, owner: str, workflow: str | None, lease_ns: int, number: int) -> Message | int:
        """A message, or else the time at which the first lease lapses."""
        while True:
            shard, now_ns = await self._shards.shard(number), self._shelf.port.wall_ns
            if seqnum := shard.leased_to(owner):
                found = await self._shelf.find(number, seqnum, True)
                if found.entry and found.seqnum == seqnum:
                    data = _decode_push(found.entry.data).data
                    return Message(seqnum, data, number, shard.leases[seqnum].deliveries, self, owner)
            elif shard.lapsed(now_ns) or await self._shards.has_message(number, shard):
                if len(shard.leases) >= MAX_LEASES and not shard.lapsed(now_ns):
                    raise LogError(
                        f"{MAX_LEASES:,} messages of one shard of {self.name!r} await acknowledgement"
                    )
                await self.command(
                    number, Pop(now_ns, Lease(owner, workflow, min(now_ns + lease_ns, END), 1))
                )
            else:
                return min([lease.until_ns for lease in shard.leases.values()], default=END)
