"""Jia, "Designing Systems for Emerging Serverless Applications", dissertation, 2022, chapter 4: Boki.

One cost is fitted: `request`, to a cached read. The threads are those of Boki's released benchmarks, and its
engine sends each append on by itself. Both were added after a model without them fell short of Table 4.2.
"""

from collections.abc import Iterator
from itertools import count, pairwise
from statistics import median
from typing import Any

from tailtwin.logbook.book import LogBook
from tailtwin.logbook.shelf import Cursor
from tailtwin.model.units import MS, SECOND, US
from tailtwin.sim.simulation import simulate
from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, close_to
from tailtwin.validation.log_stage import Stage

CPU_SECONDS = 60
TOLERANCE = 0.25
RECORD = bytes(1024)
COSTS = {"request": "55us", "batching": False, "engine_threads": 4, "threads": 2}
BOKI = {"direct_reads": False, "gc": False, "costs": COSTS}
CLIENTS_PER_NODE = 80
SETTLING_NS, MEASURED_NS = 14 * MS, 20 * MS


def latencies_us(logbook: dict[str, Any], from_node: int) -> tuple[float, float]:
    """The medians of an append and of a read of it, on one of 8 lightly loaded function nodes."""
    appends: list[int] = []
    reads: list[int] = []

    async def append_and_read(ctx: Any, payload: bytes) -> None:
        times_ns = [ctx.now_ns]
        seqnum = await ctx.log.append(RECORD)
        times_ns.append(ctx.now_ns)
        for _ in range(4):
            await ctx.log.read_next(seqnum)
            times_ns.append(ctx.now_ns)
        appends.append(times_ns[1] - times_ns[0])
        if from_node <= ctx.node < from_node + 4:
            reads.extend(later - earlier for earlier, later in pairwise(times_ns[1:]))

    scenario = {
        "functions": {"client": {"handler": append_and_read, "workers": 4}},
        "runtime": {"preset": "nightcore", "nodes": 8},
        "policies": {"cut": "timers", "balancer": "round-robin", "concurrency": "unlimited"},
        "logbook": BOKI | {"index_replicas": 4} | logbook,
    }
    for seed in range(6):  # Each draws the timers' phases afresh.
        simulate(scenario, {"seed": seed, "warmup": "0s", "duration": "80ms", "load.rate": 2000})
    return median(appends) / US, median(reads) / US


def thousand_appends_a_second(nodes: int, logbook: dict[str, Any], books: int = 1) -> float:
    """With as many function nodes as storage nodes."""
    stage = Stage(
        1, BOKI | {"storage_nodes": nodes, "index_replicas": 4, "cache": "0B"} | logbook, nodes, "timers"
    )
    turns = count()

    async def client(node: int) -> int:
        port, appended = stage.port(node), 0
        await stage.sleep(SETTLING_NS / 2 + stage.random.random() * 2 * MS)
        while stage.env.now < SETTLING_NS + MEASURED_NS:
            await LogBook(port, str(next(turns) % books), Cursor()).append(RECORD)
            appended += SETTLING_NS <= stage.env.now < SETTLING_NS + MEASURED_NS
        return appended

    clients = [client(number % nodes) for number in range(nodes * CLIENTS_PER_NODE)]
    return sum(stage.run(*clients)) * SECOND / MEASURED_NS / 1000


def retwis_rps(aux: bool, duration: str) -> float:
    settings = {
        "logbook": BOKI | {"aux": aux, "storage_nodes": 3},
        "policies.cut": "timers",
        "runtime.cores": 8,
    }
    load = {"load.arrivals": "closed", "load.clients": 6, "warmup": "10ms", "duration": duration}
    return simulate("retwis", settings | load).throughput_rps


def claims(bench: Bench) -> Iterator[Claim]:
    yield from _latency_claims(bench)
    yield from _scaling_claims(bench)
    runs = [(aux, duration) for aux in (True, False) for duration in ("500ms", "1500ms")]
    on, on_later, off, off_later = bench.map(retwis_rps, runs)
    yield _share(
        "Without auxiliary data, Retwis keeps under a third", 939 / 11078, off_later / on_later, 0, 1 / 3
    )
    yield _share("A run three times as long then keeps under 75%", 939 / 1565, off_later / off, 0, 0.75)
    yield _share("With auxiliary data, that run keeps over 75%", 11078 / 11388, on_later / on, 0.75, 1.25)


def _share(claim: str, published: float, simulated: float, low: float, high: float) -> Claim:
    holds = low < simulated < high
    return Claim(
        source="Table 4.6",
        claim=claim,
        published=published,
        simulated=simulated,
        unit="x",
        fitted=False,
        holds=holds,
    )


def _latency_claims(bench: Bench) -> Iterator[Claim]:
    # The released Boki reports progress from memory. A remote engine has not cached what another appended.
    unsynced = {"costs": COSTS | {"sync": "0s", "write_per_kb": "0s"}}
    runs = [(unsynced, 0), ({"cache": "0B"}, 0), ({"cache": "0B"}, 4)]
    (append, hit), (_, miss), (_, remote) = bench.map(latencies_us, runs)
    yield close_to("Released runs", "The median append with 300 us timers", 880, append, TOLERANCE, unit="us")
    for kind, published, simulated in [("cached", 90, hit), ("uncached", 290, miss), ("remote", 430, remote)]:
        fitted = kind == "cached"
        yield close_to(
            "Table 4.4", f"The median {kind} read", published, simulated, TOLERANCE, unit="us", fitted=fitted
        )


def _scaling_claims(bench: Bench) -> Iterator[Claim]:
    five = {"sequencers": 5, "metalog_replicas": 5}
    rows: list[tuple[str, str, float, tuple[Any, ...]]] = [
        ("a", "4 storage nodes", 156.1, (4, {})),
        ("a", "8 storage nodes", 314.5, (8, {})),
        ("a", "16 storage nodes", 654.8, (16, {})),
        ("a", "32 storage nodes", 1142.7, (32, {})),
        ("a", "8, with 5 metalog replicas", 323.1, (8, five)),
        ("b", "8, with 100 LogBooks on 2 logs", 324.5, (8, {"logs": 2, "sequencers": 6}, 100)),
        ("b", "16, with 100,000 on 4 logs", 665.9, (16, {"logs": 4, "sequencers": 12}, 100_000)),
    ]
    rates = list(bench.map(thousand_appends_a_second, [row[3] for row in rows]))
    for (table, cluster, published, _), rate in zip(rows, rates, strict=True):
        yield close_to(f"Table 4.2{table}", f"Appends on {cluster}", published, rate, TOLERANCE, unit="k/s")
    gain = "The gain from 4 to 32 storage nodes"
    yield close_to("Table 4.2a", gain, rows[3][2] / rows[0][2], rates[3] / rates[0], TOLERANCE, unit="x")
