"""Handlers for the log's tests, in both worlds."""

import asyncio
import json

import tailtwin

ACCOUNTS = ("ann", "bob", "cy")


async def tour(ctx, payload):
    log = ctx.log = ctx.log.open(f"book-{ctx.request}")
    assert await log.check_tail() is None
    first = await log.append(b"one", tags=[1, "red"])
    second = await log.append(b"two", tags="red")
    third = await log.append(b"")
    assert first < second < third
    record = await log.read_next(0)
    assert (record.seqnum, record.data, record.tags, record.aux) == (first, b"one", (1, "red"), None)
    assert (await log.read_next(first + 1, tag="red")).data == b"two"
    assert await log.read_next(first + 1, tag=1) is None
    assert (await log.read_prev(third, tag="red")).seqnum == second
    assert (await log.check_tail()).seqnum == third
    await log.set_aux(second, b"note")
    assert (await log.check_tail("red")).aux == b"note"

    assert await ctx.call("relay") == b""
    assert await ctx.call("child", b"hello", gateway=True) == b"hello after from a child"
    assert (await log.check_tail()).data == b"from a child"

    late, _ = await ctx.gather(log.read_next(0, "late", timeout="5s"), log.append(b"at last", "late"))
    assert late.data == b"at last"
    await log.trim(second)
    assert (await log.read_next(0)).seqnum == second and await log.check_tail(1) is None

    txn = await ctx.store.transaction()
    txn.put("alice", {"balance": (await txn.get("alice")).get("balance", 0) + 10})
    assert await txn.commit() and await ctx.store.get("alice") == {"balance": 10}
    await ctx.queue("jobs").push(b"job")
    message = await ctx.queue("jobs").pop()
    await message.ack()
    assert message.data == b"job" and await ctx.queue("jobs").pop(0) is None


async def child(ctx, payload):
    last = await ctx.log.check_tail()
    await ctx.log.append(b"from a child")
    return payload + b" after " + last.data


async def append(ctx, payload):
    try:
        return b"%d" % await ctx.log.append(payload)
    except tailtwin.LogError as error:
        return str(error).encode()


async def records(ctx, payload):
    found, seqnum = {}, 0
    try:
        while record := await ctx.log.read_next(seqnum):
            found[record.seqnum], seqnum = record.data.decode(), record.seqnum + 1
    except tailtwin.LogError as error:
        return json.dumps(str(error)).encode()
    return json.dumps(found).encode()


async def largest(ctx, payload):
    data = bytes(range(256)) * 2**16
    seqnums = await asyncio.gather(ctx.log.append(data), ctx.log.append(b"small"))
    assert (await ctx.log.read_next(seqnums[0])).data == data


async def transfer(ctx, id):
    """One workflow with an effect in the database, in an object and in a queue."""
    await ctx.flow.start(id.decode())
    source, target = ACCOUNTS[int(id) % 3], ACCOUNTS[(int(id) + 1) % 3]

    async def move():
        await ctx.flow.write("accounts", source, await ctx.flow.read("accounts", source, 0) - int(id))
        await ctx.flow.call("credit", json.dumps([target, int(id)]).encode())

    await ctx.flow.transact(move)
    async with ctx.flow.lock("ids"):
        await ctx.flow.write("lists", "ids", [*await ctx.flow.read("lists", "ids", []), int(id)])
    await ctx.store.update("done", lambda old: {"ids": [*old.get("ids", []), int(id)]})
    await ctx.queue("receipts").push(id)


async def credit(ctx, payload):
    account, amount = json.loads(payload)
    await ctx.flow.write("accounts", account, await ctx.flow.read("accounts", account, 0) + amount)


async def done(ctx, payload):
    return json.dumps((await ctx.store.get("done")).get("ids", [])).encode()


async def audit(ctx, payload):
    balances = [await ctx.flow.read("accounts", account, 0) for account in ACCOUNTS]
    return json.dumps([balances, await ctx.flow.read("lists", "ids", [])]).encode()


async def receipt(ctx, payload):
    if message := await ctx.queue("receipts").pop(0):
        await message.ack()
        return message.data
    return b""


async def churn(ctx, payload):
    for number in range(int(payload)):
        await ctx.store.put(f"object-{number % 5}", {"text": "x" * 1000, "number": number})
        await ctx.queue("churn").push(bytes(1000))
        await (await ctx.queue("churn").pop()).ack()
    await ctx.log.append(b"mine")
