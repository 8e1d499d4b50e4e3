"""Pyrosome, sections 5.2 and 5.3: 16 cores, of which 8 are dispatchers.

Its figures for 5.3 are plots with no numbers in the text, so those claims are of which way things go.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tailtwin.model.result import Result
from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, close_to

CPU_SECONDS = 17
MUCH = 1.5  # what "much lower" and "greatly" are taken to mean
CONTAINERS = {"runtime.preset": "rpc"}
PLACEMENT, FUSE = "policies.placement", "policies.placement.fuse"


def claims(bench: Bench) -> Iterator[Claim]:
    for part in (
        _scaling,
        _decomposition,
        _social_network,
        _elasticity,
        _fan_out,
        _partitions,
        _shapes,
        _mixed,
    ):
        yield from part(bench)


def _runs(bench: Bench, name: str, *settings: dict[str, Any]) -> list[Result]:
    return bench.simulate([(f"pyrosome-{name}", one) for one in settings])


def _ms(result: Result, figure: str, kind: str | None = None) -> float:
    return (result.request_kinds[kind] if kind else result).latency_us[figure] / 1000


def _versus(source: str, claim: str, published: str, one_ms: float, other_ms: float, holds: bool) -> Claim:
    simulated = f"{one_ms:,.1f} against {other_ms:,.1f} ms"
    return Claim(
        source=source, claim=claim, published=published, simulated=simulated, fitted=False, holds=holds
    )


def _lower(source: str, claim: str, low_ms: float, high_ms: float, by: float = 1) -> Claim:
    return _versus(
        source, claim, "much lower" if by >= MUCH else "lower", low_ms, high_ms, by * low_ms < high_ms
    )


def _scaling(bench: Bench) -> Iterator[Claim]:
    two, sixteen = (run.throughput_rps for run in _runs(bench, "login", {"runtime.cores": 2}, {}))
    [uncached] = _runs(bench, "login-db", {})
    yield close_to("5.2.1", "Logins a second on 16 cores", 230_000, sixteen, 0.1, fitted=True)
    yield close_to("5.2.1", "Throughput from 2 cores to 16", 8, sixteen / two, 0.1, unit="x")
    gain = sixteen / uncached.throughput_rps
    yield close_to(
        "5.2.1", "Throughput with the cache over that without", 10, gain, 0.15, unit="x", fitted=True
    )


def _decomposition(bench: Bench) -> Iterator[Claim]:
    four = {"chain": [{"work": "1ms"}, {"call": "link2"}], "link4": [{"work": "1ms"}]}
    four |= {f"link{link}": [{"work": "1ms"}, {"call": f"link{link + 1}"}] for link in (2, 3)}
    in_four = {f"functions.{name}.steps": steps for name, steps in four.items()} | {"load.mix": {"chain": 1}}
    runs = _runs(bench, "decomposition", {}, CONTAINERS, CONTAINERS | in_four)
    executors, containers, coarse = (100 * 4 / _ms(run, "mean") for run in runs)
    yield Claim(
        source="5.2.2",
        claim="Efficiency of 4 ms in 80 services, at least",
        published=50,
        simulated=executors,
        unit="%",
        fitted=False,
        holds=executors >= 50,
    )
    yield _lower("5.2.2", "That chain's latency, against containers", 400 / executors, 400 / containers, MUCH)
    yield close_to("5.2.2", "Efficiency of 4 ms in 4 containers", 50, coarse, 0.2, unit="%")


def _social_network(bench: Bench) -> Iterator[Claim]:
    remote_storage = {"routines.storage": [{"wait": "exp(650us)"}]}  # The login's database.
    executors, containers = _runs(bench, "social", {}, CONTAINERS | remote_storage)
    yield close_to("5.2.3", "ComposePost's median", 2.17, _ms(executors, "p50"), 0.1, unit="ms", fitted=True)
    yield close_to("5.2.3", "Its p99", 3.53, _ms(executors, "p99"), 0.25, unit="ms")
    yield _lower(
        "5.2.3", "Its median, against containers", _ms(executors, "p50"), _ms(containers, "p50"), MUCH
    )
    yield close_to("5.2.3", "Its median in containers", 8.51, _ms(containers, "p50"), 0.25, unit="ms")


def _elasticity(bench: Bench) -> Iterator[Claim]:
    one_node = {"runtime.preset": "pyrosome", "runtime.cores": 16, "runtime.max_nodes": 1, "duration": "2s"}
    quiet, leap = ({"load": {"rate": rate}, "warmup": "0s"} for rate in (100, 150_000))
    faster = {"functions.login.steps": [{"work": "exp(50us)"}]}  # As in pyrosome-login.
    pods, before, after = _runs(bench, "sudden-load", {}, one_node | faster | quiet, one_node | faster | leap)
    grown = [(after.at_s, after.serving - before.serving) for before, after in pairwise(pods.scaling)]
    grown = [(at_s, added) for at_s, added in grown if added > 0]
    scaling_s = grown[-1][0] - 21  # The load leaps after the warm-up and the first step.
    yield Claim(
        source="5.2.4",
        claim="Kubernetes' time to scale up, over",
        published=120,
        simulated=scaling_s,
        unit="s",
        fitted=False,
        holds=scaling_s > 120 and pods.requests.lost_share > 0.5,
    )
    yield close_to("5.2.4", "Times that its autoscaler adds pods", 3, len(grown), 0)
    yield close_to("5.2.4", "Pods that it adds each time", 3.5, grown[-1][1], 0.15)
    after_ms, before_ms = _ms(after, "p50"), _ms(before, "p50")
    claim = "Pyrosome's median after a leap to 150,000 a second, against before"
    yield _versus("5.2.4", claim, "no impact", after_ms, before_ms, after_ms < before_ms + 0.5)


def _fan_out(bench: Bench) -> Iterator[Claim]:
    settings = [
        {PLACEMENT: name, "load.rate": rate}
        for rate in ("10%", "70%")
        for name in ("earliest-idle", "random")
    ]
    aware_idle, random_idle, aware, random = _runs(bench, "fan-out", *settings)
    one_ms, other_ms = _ms(aware_idle, "p50"), _ms(random_idle, "p50")
    claim = "A fan-out's median at 10% load: earliest-idle, random"
    yield _versus("5.3.1", claim, "both parallel", one_ms, other_ms, max(one_ms, other_ms) < 15)
    one_ms, other_ms = _ms(aware, "p99"), _ms(random, "p99")
    claim = "At 70% its p99 beats its serial 100 ms: earliest-idle, random"
    yield _versus("5.3.1", claim, "only the first", one_ms, other_ms, one_ms < 100 < other_ms)


def _partitions(bench: Bench) -> Iterator[Claim]:
    def runs(short: int, long: int, *placements: str) -> list[Result]:
        mix = {"short": 10 * short, "long": long}
        return _runs(bench, "short-long", *[{PLACEMENT: name, "load.mix": mix} for name in placements])

    none, soft, hard = runs(1, 1, "earliest-idle", "soft-partition", "hard-partition")
    for kind, by in ("short", MUCH), ("long", 1):
        claim = f"At 1:1, {kind} functions' p99 with soft partitioning, against none"
        yield _lower("5.3.2", claim, _ms(soft, "p99", kind), _ms(none, "p99", kind), by)
    one_ms, other_ms = _ms(soft, "p99", "short"), _ms(hard, "p99", "short")
    is_similar = max(one_ms, other_ms) < MUCH * min(one_ms, other_ms)
    yield _versus(
        "5.3.2", "At 1:1, short functions' p99: soft, hard", "similar", one_ms, other_ms, is_similar
    )
    none, soft = runs(1, 6, "earliest-idle", "soft-partition")
    claim = "At 1:6, long functions' p99 with no partitioning, against soft"
    yield _lower("5.3.2", claim, _ms(none, "p99", "long"), _ms(soft, "p99", "long"), MUCH)
    soft, hard = runs(6, 1, "soft-partition", "hard-partition")
    for kind, by in ("short", MUCH), ("long", 1.1):
        claim = f"At 6:1, {kind} functions' p99 with soft partitioning, against hard"
        yield _lower("5.3.2", claim, _ms(soft, "p99", kind), _ms(hard, "p99", kind), by)


def _shapes(bench: Bench) -> Iterator[Claim]:
    def medians_ms(name: str, *settings: tuple[str, str]) -> list[float]:
        runs = _runs(bench, name, *[{"load.rate": rate, FUSE: fuse} for rate, fuse in settings])
        return [_ms(run, "p50") for run in runs]

    idle, busy, fused, by_rule = medians_ms(
        "chain", ("20%", "never"), *[("70%", fuse) for fuse in ("never", "always", "adaptive")]
    )
    yield _lower("5.3.3", "A chain's median at 20% load, against 70%", idle, busy)
    yield _lower("5.3.3", "At 70%, fused against not", fused, busy)
    yield _lower("5.3.3", "At 70%, fused by the rule against not", by_rule, busy)
    idle, busy = medians_ms("stages", ("20%", "never"), ("90%", "never"))
    claim = "Mixed stages beat their serial 100 ms: at 20% load, at 90%"
    yield _versus("5.3.3", claim, "only the first", idle, busy, idle < 100 < busy)
    parallel, fused = medians_ms("fan-out", ("85%", "never"), ("85%", "always"))
    yield _lower("5.3.3", "A fan-out's median at 85%, against fused", parallel, fused, MUCH)


def _mixed(bench: Bench) -> Iterator[Claim]:
    fuse = {FUSE: ["compose"]}
    plain, fused, strict = _runs(bench, "mixed", {}, fuse, fuse | {f"{PLACEMENT}.threshold": "5ms"})
    plain_ms, fused_ms, strict_ms = (_ms(run, "p99", "compose") for run in (plain, fused, strict))
    yield _lower("5.3.4", "The social network's p99 fused, against not", fused_ms, plain_ms)
    yield _lower("5.3.4", "With a threshold of 5 ms, against 50 ms", strict_ms, fused_ms, MUCH)
    claim = "The fan-out's p99 with a threshold of 50 ms, against 5 ms"
    yield _lower("5.3.4", claim, _ms(fused, "p99", "fan_out"), _ms(strict, "p99", "fan_out"))
