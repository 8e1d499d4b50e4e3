"""Workflows, objects and queues on a simulated log with no faults but those that a test makes."""

import weakref
from itertools import count

import pytest

from tailtwin.logbook import janitor, locks
from tailtwin.logbook.errors import Aborted, Expired
from tailtwin.logbook.invocation import Invocation
from tailtwin.logbook.messages import Read
from tailtwin.logbook.shelf import Cursor, Shelf, encode
from tailtwin.logbook.workflow import Heritage
from tailtwin.model.units import MS, SECOND
from tailtwin.validation.log_stage import Stage
from tailtwin.validation.log_workloads import Workloads

EAGER = {"gc_interval": "2ms", "gc_after": "1KB", "retention": "10ms", "rerun_after": "3ms", "cache": "1MB"}


def story(test):
    """Runs a coroutine with a `ctx` on a stage of its own."""

    def run():
        stage = Stage(1, EAGER)
        stage.run(test(stage, Invocation(stage.port(), "test", b"", Heritage("book"), "")))

    return run


@story
async def test_the_lock_of_figure_4_7(stage, ctx):
    machine = locks.Locks(Shelf(stage.port(), "chain", Cursor()))
    seqnums, holders = [0], ""
    for holder, previous in zip("ab-cde-fg-h", [0, 0, 1, 0, 3, 3, 5, 7, 7, 8, 7], strict=True):
        link = locks.Link(seqnums[previous], holder.strip("-") or None)
        seqnums.append(await machine.shelf.append(("lock",), encode(link)))
        holders += (await machine.last_link("lock")).holder or "-"
    assert holders == "aa--dd-ff--"


@story
async def test_the_transactions_of_figure_4_9(stage, ctx):
    async def begin(label, *names):
        txn = await ctx.store.transaction()
        for name in names:
            txn.put(name, {"by": label})
        return txn

    a, b = await begin("A", "x", "y"), await begin("B", "y", "z")
    assert await a.commit()
    c = await begin("C", "x", "z")
    assert not await b.commit()
    assert await c.commit()
    assert [(await ctx.store.get(name))["by"] for name in "xyz"] == ["C", "A", "C"]


@pytest.mark.parametrize("function", ["count", "transfer", "credit", "send", "relay", "pay", "consume"])
def test_a_function_is_killed_at_each_of_its_awaits_in_turn(function):
    stage = Stage(2, EAGER | {"attempts": 100})
    workloads, stage.twin_chance = Workloads(stage), 0.3
    asked = {"credit": ["transfer"], "relay": ["send", "relay"], "consume": ["post", "consume"]}
    for awaits in count():
        deaths, lifespans = stage.deaths, {function: awaits}
        stage.lifespan = lambda name, lifespans=lifespans: lifespans.pop(name, None)
        for name in asked.get(function, [function]):
            stage.run(workloads.request(name))
        stage.env.run(stage.env.now + 12 * MS)
        if stage.deaths == deaths:
            break
    assert awaits > 0
    workloads.settle()


@story
async def test_a_snapshot_stands_until_the_retention_is_over(stage, ctx):
    await ctx.store.put("page", {"n": 0})
    old = await ctx.store.transaction(readonly=True)
    await ctx.store.put("page", {"n": 1, "text": "x" * 2000})
    assert await old.get("page") == {"n": 0}
    await stage.sleep(30 * MS)
    with pytest.raises(Expired):
        await old.get("page")
    assert (await ctx.store.get("page"))["n"] == 1


@pytest.mark.parametrize(("aux", "is_flat"), [(True, True), (False, False)])
def test_with_auxiliary_data_a_read_does_not_grow_with_the_writes(aux, is_flat):
    stage, reads = Stage(1, {"aux": aux, "gc": False, "direct_reads": False}), []
    store = Invocation(stage.port(), "test", b"", Heritage("book"), "").store

    async def write_and_read():
        for writes in (5, 200):
            for number in range(writes):
                await store.put("object", {"n": number})
            began_ns = stage.env.now
            assert await store.get("object") == {"n": writes - 1}
            reads.append(stage.env.now - began_ns)

    stage.run(write_and_read())
    assert (reads[1] < 2 * reads[0]) == is_flat


@story
async def test_a_queue_is_in_order_and_a_message_comes_again_until_it_is_acknowledged(stage, ctx):
    queue = ctx.queue("jobs", shards=4)
    for data in (b"1", b"2"):
        await queue.push(data, key="same")
    first, second = await queue.pop(lease="5ms"), await queue.pop()
    await second.ack()
    assert (first.data, second.data, await queue.pop(0)) == (b"1", b"2", None)
    again = await queue.pop("1s")
    assert (again.data, again.deliveries) == (b"1", 2)
    await again.ack()
    assert await queue.pop("20ms") is None


@story
async def test_a_transaction_that_is_given_up_leaves_nothing(stage, ctx):
    with pytest.raises(Aborted):
        async with ctx.flow.transaction():
            await ctx.flow.write("rooms", "7", "taken")
            raise Aborted
    assert await ctx.flow.read("rooms", "7", "free") == "free"


@story
async def test_bad_arguments_are_refused_and_append_nothing(stage, ctx):
    for error, call in [
        (TypeError, lambda: ctx.log.append("text")),
        (ValueError, lambda: ctx.log.append(bytes(2**24 + 1))),
        (ValueError, lambda: ctx.log.append(b"", tags=[-1])),
        (ValueError, lambda: ctx.log.append(b"", tags="a\0b")),
        (ValueError, lambda: ctx.store.put("x", {"n": float("nan")})),
        (TypeError, lambda: ctx.store.put("x", [1])),
        (ValueError, lambda: ctx.queue("q").pop(-1)),
    ]:
        with pytest.raises(error):
            await call()
    assert await ctx.log.check_tail() is None and await ctx.store.get("x") == {}


def race(stage, handler):
    """The answer of a workflow's first copy, which is slower than the one that the janitor starts."""
    copies = count()

    async def run(ctx, payload):
        await ctx.flow.start()
        await ctx.flow.once(lambda: "x" * 2000)  # enough to be worth collecting
        return await handler(ctx, next(copies) == 0)

    stage.handlers["race"] = run
    return stage.call("race", b"", Heritage("book"))


@story
async def test_the_retention_counts_from_the_end_of_a_long_workflow(stage, ctx):
    async def handler(ctx, is_first):
        await ctx.store.put("page", {"text": "x" * 2000})
        txn = await ctx.store.transaction()
        await ctx.store.put("page", {"text": "y" * 2000})
        await stage.sleep((40 if is_first else 28) * MS)
        return (await txn.get("page"))["text"][0].encode()

    assert await race(stage, handler) == b"x"


@pytest.mark.parametrize("obstacle", ["row", "message"])
def test_a_copy_that_waits_notices_that_another_has_finished(obstacle):
    stage = Stage(1, EAGER)

    async def hold(ctx, payload):
        async with ctx.flow.transaction():
            await ctx.flow.write("rooms", "7", "taken")
            await stage.sleep(600 * MS)

    async def handler(ctx, is_first):
        if obstacle == "row":
            await stage.sleep(5 * MS)
            return (await ctx.flow.transact(lambda: ctx.flow.read("rooms", "7"))).encode()
        await stage.sleep(12 * MS * is_first)
        return (await ctx.queue("jobs").pop("1s")).data

    async def obstruct():
        if obstacle == "row":
            await stage.call("hold", b"", Heritage("book"))
        else:
            await Invocation(stage.port(), "test", b"", Heritage("book"), "").queue("jobs").push(b"taken")

    stage.handlers["hold"] = hold
    racers = [race(stage, handler) for _ in range(1 if obstacle == "message" else 4)]
    assert set(stage.run(obstruct(), *racers)[1:]) == {b"taken"}


@story
async def test_an_append_wakes_only_the_readers_that_wait_for_one_of_its_tags(stage, ctx):
    reader, located = stage.cluster.engines[0].engine._reader, []
    waits = {tag: ctx.port.ask(Read("book", tag, 0, True, 0, wait_ns=50 * MS)) for tag in (None, "a", "b", 1)}
    await stage.sleep(MS)
    locate, reader._locate = reader._locate, lambda ticket: (located.append(ticket.read.tag), locate(ticket))
    seqnum = await ctx.log.append(b"", ["a", 1])
    assert located == [None, "a", 1]
    assert [(await wait).seqnum for wait in waits.values()] == [seqnum, seqnum, 0, seqnum]
    assert not reader._watching


@story
async def test_a_long_wait_lasts_its_time_and_leaves_no_alarm_if_it_is_answered(stage, ctx):
    machine, alarms_ns = stage.cluster.engines[0].machine, []
    at, machine.at = machine.at, lambda time_ns, callback: (alarms_ns.append(time_ns), at(time_ns, callback))
    wait = ctx.port.ask(Read("book", None, 0, True, 0, wait_ns=3600 * SECOND))
    await stage.sleep(MS)
    assert await ctx.log.append(b"") == (await wait).seqnum
    assert max(alarms_ns) < 2 * SECOND
    began_ns = stage.env.now
    assert await ctx.log.read_next(tag="absent", timeout="1500ms") is None
    assert 1500 * MS <= stage.env.now - began_ns < 1501 * MS


@story
async def test_try_lock_fails_only_while_another_workflow_has_the_lock(stage, ctx):
    async def attempt(ctx, payload):
        return b"taken" if await ctx.flow.try_lock("door") else b"held"

    stage.handlers["attempt"] = attempt
    assert await ctx.flow.try_lock("door")
    assert await stage.call("attempt", b"", ctx.bequest()) == b"held"
    await ctx.flow.unlock("door")
    assert [await stage.call("attempt", b"", ctx.bequest()) for _ in range(2)] == [b"taken"] * 2


def test_an_engine_takes_up_the_books_that_changed_while_another_tended_them():
    stage = Stage(1, EAGER | {"gc_interval": "1h"}, engines=2)
    first, second = stage.cluster.engines
    stage.run(Invocation(stage.port(1), "test", b"", Heritage("book"), "").store.put("page", {"a": 1}))
    assert second.engine.take_changed_books() == []
    stage.cluster.stop(first)
    stage.env.run(until=stage.env.now + 50 * MS)
    assert second.engine.take_changed_books() == ["book\0store"]


def test_the_janitor_forgets_an_idle_book_and_takes_it_up_again(monkeypatch):
    known, family = weakref.WeakSet(), janitor._Family
    monkeypatch.setattr(janitor, "_Family", lambda *given: (known.add(own := family(*given)), own)[1])
    monkeypatch.setattr(janitor, "LEAST_IDLE_NS", 50 * MS)
    stage = Stage(1, EAGER)

    async def put(count):
        store = Invocation(stage.port(), "test", b"", Heritage("book"), "").store
        for number in range(count):
            await store.put(f"page{number % 2}", {"number": number})
        await stage.sleep(40 * MS)
        shelf = Shelf(stage.port(), "book\0store", Cursor())
        await shelf.end()
        return len(known), shelf.floor > 0

    assert stage.run(put(1)) == [(1, False)]
    stage.env.run(until=SECOND)
    assert not known
    assert stage.run(put(50)) == [(1, True)]
