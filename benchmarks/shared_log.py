"""The embedded log and its libraries, beside this disk's own sync and Redis with `appendfsync always`.

    python benchmarks/shared_log.py [read] [append] [appenders] [books] [restart]
                                    [objects] [retwis] [queue] [failover]

It needs an idle machine, redis-server and ZooKeeper. Its files go in a temporary folder in the current one.
"""

import json
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil
from kazoo.client import KazooClient

import tailtwin
from tailtwin.real.probes import pipe_round_trips_ns

RECORD = bytes(1024)
CLIENTS = 64
ROUNDS = 3
PEER = Path(__file__).with_name("peer_redis.py")


async def median_us(action, count):
    samples = []
    for _ in range(count):
        began_ns = time.perf_counter_ns()
        await action()
        samples.append(time.perf_counter_ns() - began_ns)
    return median(samples) / 1000


async def cached_reads(ctx, count):
    seqnum = await ctx.log.append(RECORD)
    return await median_us(lambda: ctx.log.read_next(seqnum), count)


async def lone_appends(ctx, count):
    return await median_us(lambda: ctx.log.append(RECORD), count)


async def shared_out(ctx, count, action):
    """Return how many a second."""

    async def client(numbers):
        for number in numbers:
            await action(number)

    began_s, numbers = time.perf_counter(), iter(range(count))
    await ctx.gather(*[client(numbers) for _ in range(CLIENTS)])
    return count / (time.perf_counter() - began_s)


async def many_appends(ctx, count):
    return await shared_out(ctx, count, lambda number: ctx.log.append(RECORD))


async def many_books(ctx, count):
    for first in range(0, count, 1000):
        await shared_out(ctx, 1000, lambda number, first=first: ctx.log.open(first + number).append(RECORD))


async def object_reads(ctx, writes):
    await shared_out(ctx, writes, lambda number: ctx.store.put("object", {"number": number}))
    return await median_us(lambda: ctx.store.get("object"), 10_000)


async def run(ctx, payload):
    name, count = json.loads(payload)
    return json.dumps(await globals()[name](ctx, count)).encode()


async def queue_round(ctx, payload):
    await ctx.queue("jobs").push(RECORD)
    await (await ctx.queue("jobs").pop(0)).ack()


def folder():
    return tempfile.TemporaryDirectory(dir=Path.cwd())


@contextmanager
def serving(**logbook):
    with folder() as path:
        scenario = {"functions": {"run": {"handler": f"{__file__}:run"}}, "logbook": {"dir": path, **logbook}}
        with tailtwin.serve(scenario) as server:
            yield (
                server,
                lambda action, count: json.loads(
                    server.call("run", json.dumps([action.__name__, count]).encode())
                ),
            )


@contextmanager
def redis():
    """Yields a way to run one of Redis's own tools against it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = os.environ["PEER_REDIS_PORT"] = str(probe.getsockname()[1])

    def tool(name, *arguments):
        return subprocess.run([name, "-p", port, *map(str, arguments)], capture_output=True, text=True).stdout

    settings = [
        "--appendonly",
        "yes",
        "--appendfsync",
        "always",
        "--auto-aof-rewrite-percentage",
        "0",
        "--save",
        "",
    ]
    with folder() as path:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", path, *settings]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                while "PONG" not in tool("redis-cli", "PING") and server.poll() is None:
                    time.sleep(0.02)
                yield tool
            finally:
                server.kill()


def sync_us(is_reserved):
    with tempfile.TemporaryFile(dir=Path.cwd(), buffering=0) as file:
        if is_reserved:
            os.posix_fallocate(file.fileno(), 0, 1000 * len(RECORD))
        samples = []
        for _ in range(1000):
            began_ns = time.perf_counter_ns()
            file.write(RECORD)
            os.fdatasync(file.fileno())
            samples.append(time.perf_counter_ns() - began_ns)
    return median(samples) / 1000


def medians(measure):
    return map(median, zip(*[measure() for _ in range(ROUNDS)], strict=True))


def read():
    with serving() as (_, ask):
        cpu = max(os.sched_getaffinity(0))
        r_ns, ours = medians(lambda: (median(pipe_round_trips_ns(10_000, cpu)), ask(cached_reads, 20_000)))
    print(f"cached read: {ours:.1f} us = {ours * 1000 / r_ns:.2f} R")


def append():
    with serving() as (_, ask):
        plain, reserved, ours = medians(lambda: (sync_us(False), sync_us(True), ask(lone_appends, 1000)))
    print(f"lone append: {ours:.0f} us; a write and sync: {plain:.0f} us ({reserved:.0f} if reserved)")


def appenders():
    with serving() as (_, ask), redis() as tool:
        command = ["-c", CLIENTS, "-n", 30_000, "--csv", "XADD", "log", "*", "data", "x" * len(RECORD)]
        theirs, ours = medians(
            lambda: (float(tool("redis-benchmark", *command).split('"')[-14]), ask(many_appends, 60_000))
        )
    print(f"{CLIENTS} appenders: {ours:,.0f} a second; Redis: {theirs:,.0f}; {ours / theirs:.2f} times")


def books():
    with serving(cache="1MB") as (server, ask):
        engine = psutil.Process(server.status().log.pid)
        before_bytes = engine.memory_info().rss
        ask(many_books, 100_000)
        print(f"100,000 LogBooks: {(engine.memory_info().rss - before_bytes) / 2**20:.0f} MB")


def restart():
    for count in (20_000, 200_000):
        with folder() as path:
            with serving(dir=path) as (_, ask):
                ask(many_appends, count)
            began_s = time.perf_counter()
            with serving(dir=path) as (server, _):
                took_s, engine = time.perf_counter() - began_s, psutil.Process(server.status().log.pid)
                print(f"restart over {count:,} records: {took_s:.2f} s, {engine.memory_info().rss >> 20} MB")


def objects():
    with serving() as (_, ask):
        early, late = ask(object_reads, 100), ask(object_reads, 100_000)
    print(f"reading an object: {early:.1f} us after 100 writes, {late:.1f} us after 100,000")


def served_rps(scenario, settings):
    closed = {
        "load.arrivals": "closed",
        "load.clients": CLIENTS,
        "warmup": "1s",
        "duration": "2s",
        "runtime.cores": 2,
    }
    result = tailtwin.measure(scenario, closed | settings)
    assert not result.errors and not result.requests.failed, result
    return result.throughput_rps


def side_by_side(name, scenario, functions, *set_up):
    def one_round():
        with folder() as path:  # With a short retention, garbage collection is in the figure.
            ours = served_rps(scenario, {"logbook.dir": path, "logbook.retention": "500ms"})
        with redis() as tool:
            tool("redis-cli", *set_up or ["PING"])
            handlers = {f"functions.{function}.handler": f"{PEER}:{function}" for function in functions}
            return ours, served_rps(scenario, handlers | {"logbook": None})

    ours, theirs = medians(one_round)
    print(f"{name}: {ours:,.0f} a second; on Redis: {theirs:,.0f}; {ours / theirs:.2f} times")


def retwis():
    side_by_side("Retwis requests", "retwis", ["login", "profile", "timeline", "post"])


def queue():
    """One shard beside one stream: both keep all their messages in order."""
    scenario = {"functions": {"queue_round": {"handler": f"{__file__}:queue_round"}}}
    group = ["XGROUP", "CREATE", "jobs", "all", "$", "MKSTREAM"]
    side_by_side("messages pushed, popped and acknowledged", scenario, ["queue_round"], *group)


def failover():
    """From when ZooKeeper drops a killed node until an append has been acknowledged."""
    zookeeper_in = runpy.run_path(Path(__file__).parents[1] / "tests/outside.py")["zookeeper_in"]
    with folder() as path, ExitStack() as stack:
        zookeeper = zookeeper_in(Path(path)).start()
        stack.callback(zookeeper.stop)
        address, nodes = f"127.0.0.1:{zookeeper.port}/benchmark", []
        for number, role in enumerate(["sequencer", "storage"] * 3):
            settings = [f"--set=logbook.zookeeper={address}", f"--set=logbook.dir={path}/{number}"]
            command = [sys.executable, "-m", "tailtwin", "log-node", "pipeline", "--role", role, *settings]
            nodes.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL)))
            stack.callback(nodes[-1].kill)
        _, ask = stack.enter_context(serving(zookeeper=address))
        print(f"lone append in a cluster: {ask(lone_appends, 300):,.0f} us")
        (client := KazooClient(address)).start()
        stack.callback(client.stop)
        members = [
            json.loads(Path(path, str(number), "logbook.json").read_text())["name"] for number in range(6)
        ]
        for role, name in (("the primary sequencer", min(members)), ("a storage node", max(members))):
            nodes[members.index(name)].kill()
            while client.exists(f"logbook/members/{name}"):
                time.sleep(0.002)
            noticed_s = time.perf_counter()
            ask(lone_appends, 1)
            print(f"appends resume {(time.perf_counter() - noticed_s) * 1000:.0f} ms after {role} is missed")


if __name__ == "__main__":
    for benchmark in (read, append, appenders, books, restart, objects, retwis, queue, failover):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
