"""Handlers that use the libraries while they are killed and doubled, and the check of what they did."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

from tailtwin.logbook import workflow
from tailtwin.logbook.book import LogBook
from tailtwin.logbook.errors import LogError
from tailtwin.logbook.shelf import Cursor, Shelf
from tailtwin.logbook.workflow import Heritage
from tailtwin.model.context import CallFailed
from tailtwin.model.units import MS
from tailtwin.validation.log_stage import Stage, require

BOOK = "shop"
ACCOUNTS = ("ann", "bob", "cy", "di")


class Workloads:
    """Every request is a workflow or a transaction whose effects can be counted afterwards."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._random = stage, stage.random
        self._handlers = ("count", "transfer", "pay", "audit", "send", "relay", "post", "consume")
        stage.handlers = {name: getattr(self, name) for name in (*self._handlers, "credit", "inspect")}
        self.asked: dict[str, list[str]] = {name: [] for name in self._handlers}  # the ids of the requests
        self.answered: dict[str, dict[str, bytes]] = {name: {} for name in self._handlers}
        self._delivered: Counter[bytes] = Counter()
        self._acknowledged: set[int] = set()
        self._notes: list[int] = []  # the user's own records
        self._position = 0
        self._state: dict[str, Any] = {}

    async def count(self, ctx: Any, id: bytes) -> bytes:
        async with ctx.flow.lock("counter"):
            ids = await ctx.flow.read("counters", "ids", [])
            await ctx.flow.write("counters", "ids", [*ids, id.decode()])
        await ctx.store.update("counted", lambda old: {"ids": [*old.get("ids", []), id.decode()]})
        return b"%d" % len(ids)

    async def transfer(self, ctx: Any, id: bytes) -> None:
        source, target = await ctx.flow.once(lambda: self._random.sample(ACCOUNTS, 2))

        async def move() -> None:
            await ctx.flow.write(
                "accounts", source, [*await ctx.flow.read("accounts", source, []), f"-{id.decode()}"]
            )
            await ctx.flow.call("credit", json.dumps([target, id.decode()]).encode())

        await ctx.flow.transact(move)

    async def credit(self, ctx: Any, payload: bytes) -> None:
        target, id = json.loads(payload)
        await ctx.flow.write("accounts", target, [*await ctx.flow.read("accounts", target, []), f"+{id}"])

    async def pay(self, ctx: Any, id: bytes) -> bytes:
        transaction = await ctx.store.transaction()
        for name, amount in zip(self._random.sample(ACCOUNTS, 2), (-1, 1), strict=True):
            account = await transaction.get(name)
            transaction.put(
                name,
                {
                    "balance": account.get("balance", 0) + amount,
                    "ids": [*account.get("ids", []), id.decode()],
                },
            )
        return b"yes" if await transaction.commit() else b"no"

    async def audit(self, ctx: Any, id: bytes) -> None:
        transaction, total = await ctx.store.transaction(readonly=True), 0
        for name in ACCOUNTS:
            total += (await transaction.get(name)).get("balance", 0)
            await self._stage.sleep(self._random.random() * MS)
        require(total == 0, f"a snapshot is torn: its balances add up to {total}")

    async def send(self, ctx: Any, id: bytes) -> None:
        await ctx.queue("exact", 2).push(id)

    async def relay(self, ctx: Any, id: bytes) -> None:
        if message := await ctx.queue("exact", 2).pop("1ms"):
            await ctx.flow.write("relayed", id.decode(), message.data.decode())

    async def post(self, ctx: Any, id: bytes) -> None:
        self._notes.append(await ctx.log.append(id))
        await ctx.queue("leased", 2).push(id)

    async def consume(self, ctx: Any, id: bytes) -> bytes:
        acknowledged = self._acknowledged.copy()
        message = await ctx.queue("leased", 2).pop("1ms", lease="10ms")
        if message is None:
            return b""
        require(
            message.id not in acknowledged,
            f"the message {message.data!r} came again after its acknowledgement",
        )
        self._delivered[message.data] += 1
        await message.ack()
        self._acknowledged.add(message.id)
        return message.data

    async def inspect(self, ctx: Any, payload: bytes) -> None:
        self._position = await ctx.log.append(b"") + 1
        notes = [(await ctx.log.read_next(seqnum)).seqnum for seqnum in self._notes]
        require(notes == self._notes, "a user's own record was collected")
        self._state = {name: await ctx.store.get(name) for name in (*ACCOUNTS, "counted")}

    def check(self, duration_ns: int) -> int:
        """Return how many requests were checked."""
        self._stage.run(*(self._client(duration_ns) for _ in range(4)))
        self.settle()
        return sum(map(len, self.asked.values()))

    async def request(self, function: str) -> None:
        """Sent once. If it fails, only the janitor can finish it."""
        id = f"{function}{len(self.asked[function])}"
        self.asked[function].append(id)
        heritage = Heritage(BOOK, self._position)
        with suppress(CallFailed, LogError):
            if function in ("count", "transfer", "send", "relay"):
                # As a calling workflow would, so that a copy which comes after the retention is refused.
                flows = Shelf(self._stage.port(), BOOK, Cursor(self._position)).sibling(workflow.BOOK)
                heritage.workflow, heritage.since = id, await flows.end()
            self.answered[function][id] = await self._stage.call(function, id.encode(), heritage)

    def settle(self) -> None:
        """End the faults, let everything finish, and count."""
        stage = self._stage
        stage.faults.end()
        stage.lifespan, stage.twin_chance = lambda function: None, 0
        stage.run(self._drain())
        self._check_counter()
        self._check_money()
        relayed = list(self._rows("relayed").values())
        require(len(set(relayed)) == len(relayed), "a workflow's message was pushed or popped twice")
        require(set(relayed) >= set(self.answered["send"]), "a workflow's message is lost")
        require(all(self._delivered[id.encode()] for id in self.answered["post"]), "a leased message is lost")

    async def _client(self, until_ns: int) -> None:
        while self._stage.env.now < until_ns:
            await self.request(self._random.choice(self._handlers))
            await self._stage.sleep(self._random.random() * MS)

    async def _drain(self) -> None:
        """Until a while has passed in which no workflow wrote anything, and no queue gave anything."""
        calm_rounds, before = 0, None
        while calm_rounds < 8:
            await self._stage.sleep(20 * MS)
            for function in ("relay", "consume"):
                while await self._pops(function):
                    calm_rounds = 0
            is_busy = any(len(desk.tasks) > 1 for desk in self._stage.desks)
            now = self._stage.cluster.database.connection.total_changes
            calm_rounds, before = calm_rounds + 1 if now == before and not is_busy else 0, now
        await self._stage.call("inspect", b"", Heritage(BOOK))
        await self._stage.call("inspect", b"", Heritage(BOOK, self._position))

    async def _pops(self, function: str) -> bool:
        with suppress(LogError):
            self._position = await LogBook(self._stage.port(), BOOK, Cursor()).append(b"") + 1
        await self.request(function)
        id = self.asked[function][-1]
        return bool(self.answered[function].get(id, True)) or id in self._rows("relayed")

    def _rows(self, table: str) -> dict[str, Any]:
        query = 'SELECT key, value FROM items WHERE "table" = ?'
        return {
            key: json.loads(value)
            for key, value in self._stage.cluster.database.connection.execute(query, (table,))
        }

    def _check_counter(self) -> None:
        ids = self._rows("counters").get("ids", [])
        require(len(set(ids)) == len(ids), "a workflow counted twice")
        for id, place in self.answered["count"].items():
            require(ids[int(place) :][:1] == [id], f"{id} lost its write: the lock had two holders")
        require(
            sorted(self._state["counted"].get("ids", [])) == sorted(ids),
            "a workflow did not finish just once",
        )

    def _check_money(self) -> None:
        entries = Counter(entry for entries in self._rows("accounts").values() for entry in entries)
        for id in self.asked["transfer"]:
            allowed = [(1, 1)] if id in self.answered["transfer"] else [(1, 1), (0, 0)]
            require((entries[f"-{id}"], entries[f"+{id}"]) in allowed, f"{id} did not conserve money")
        payments = Counter(id for name in ACCOUNTS for id in self._state[name].get("ids", []))
        for id in self.asked["pay"]:
            allowed_counts = {b"yes": [2], b"no": [0], None: [0, 2]}[self.answered["pay"].get(id)]
            require(
                payments[id] in allowed_counts,
                f"{id} is in {payments[id]} accounts, which its commit did not say",
            )
