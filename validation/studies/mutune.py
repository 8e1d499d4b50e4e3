"""Sriraman and Wenisch, "muTune: Auto-Tuned Threading for OLDI Microservices", OSDI 2018.

As in the paper's figures, HDSearch stands for the synchronous models and Set Algebra for the asynchronous.
"""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

from tailtwin.model.reading import deploy
from tailtwin.model.schema import plain
from tailtwin.policies.thread_models import Threads
from tailtwin.sim.capacity import estimate_capacity_rps
from tailtwin.sim.training import grid, simulated_row, train_table
from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, close_to

CPU_SECONDS = 55

# Table 2, at 100 requests a second: the p99 of SIP and of SDB, in milliseconds.
CALM_P99_MS = {
    "hdsearch": (0.99, 1.49),
    "router": (1.10, 1.31),
    "set-algebra": (0.95, 1.30),
    "recommend": (1.00, 1.26),
}
# Figure 8: each model's best p99 over the best of all.
LOADS_RPS = [64, 128, 256, 512, 1024, 2048, 4096, 8192, 10_000]
FIGURE_8 = {
    "SIB": [1.4, 1.3, 1.3, 1, 1, 1, 1.1, 1.1, math.inf],
    "SIP": [1, 1, 1, 1.6, 1.6, 1.9, 2.6, math.inf, math.inf],
    "SDB": [1.4, 1.3, 1.3, 1.1, 1.1, 1.1, 1, 1, 1],
    "SDP": [1.2, 1.1, 1, 1, 1, 1, 1.1, 1.4, math.inf],
}
NULL_HANDLERS = {
    "functions.midtier.steps.0.work": "0s",
    "functions.midtier.steps.2.work": "0s",
    "functions.leaf.steps": [],
}
REQUESTS = 3000
TRIALS = 5  # as in its Figure 14
FINALISTS = 2


class Family(NamedTuple):
    service: str
    asynchronous: bool
    in_line: str
    dispatched: str
    crowd_rps: int
    crowd_p99_ms: dict[str, float]  # Table 2


FAMILIES = [
    Family(
        "hdsearch",
        False,
        "SIP1",
        "SDB1-50",
        8000,
        {"SDB1-50": 1.07, "mutune": 1.09, "few-to-many": 13.0, "time-window": 8.69, "poll-interrupt": 1.10},
    ),
    Family(
        "set-algebra",
        True,
        "AIP1-1",
        "ADB1-4-4",
        13_000,
        {"ADB1-4-4": 0.99, "mutune": 1.1, "few-to-many": 4.14, "time-window": 6.62},
    ),
]


def claims(bench: Bench) -> Iterator[Claim]:
    yield from _light_load(bench)
    yield from _saturation(bench)
    for family in FAMILIES:
        deployment = deploy(family.service)
        group = deployment.groups[0]
        configurations = grid(deployment, group, family.asynchronous, LOADS_RPS[-1])
        rows = _rows(bench, deployment.scenario, configurations, LOADS_RPS)
        if not family.asynchronous:
            yield from _figure_8(_best_by_model(configurations, rows))
        table = train_table(deployment, group, family.asynchronous, make_rows=lambda *job: _rows(bench, *job))
        policies: dict[str, Any] = {
            name: {"use": name, "table": plain(table)} for name in ("mutune", "few-to-many", "time-window")
        }
        policies["adaptive"] = {"use": "adaptive", "asynchronous": family.asynchronous}
        policies["poll-interrupt"] = {"use": "poll-interrupt", "network": 8}  # the fewest that bear the crowd
        yield from _steady_loads(bench, family, policies, dict(zip(configurations, rows, strict=True)))
        yield from _flash_crowd(bench, family, policies)


def _light_load(bench: Bench) -> Iterator[Claim]:
    null = bench.simulate(
        [("hdsearch", _steady(threads, 64) | NULL_HANDLERS) for threads in ("SIP1", "SDB1-50")]
    )
    ratio = null[1]["latency_us"]["p99"] / null[0]["latency_us"]["p99"]
    yield close_to(
        "7.1.2", "SDB's p99 over SIP's, with null handlers", 1.57, ratio, 0.05, unit="x", fitted=True
    )
    for service, published_ms in CALM_P99_MS.items():
        results = bench.simulate([(service, _steady(threads, 100)) for threads in ("SIP1", "SDB1-50")])
        for model, paper_ms, result in zip(("SIP", "SDB"), published_ms, results, strict=True):
            claim, p99_ms = f"{service}: {model}'s p99 at 100 QPS", result["latency_us"]["p99"] / 1000
            is_fitted = model == "SIP"
            yield close_to(
                "Table 2", claim, paper_ms, p99_ms, 0.05 if is_fitted else 0.2, unit="ms", fitted=is_fitted
            )


def _saturation(bench: Bench) -> Iterator[Claim]:
    cases = [(deploy(service), asynchronous) for service in CALM_P99_MS for asynchronous in (False, True)]
    capacities_rps = bench.map(estimate_capacity_rps, cases)
    yield close_to(
        "Figure 8", "SDB's saturation on HDSearch", 10_000, capacities_rps[0], 0.1, unit="QPS", fitted=True
    )
    gains = [late / early for early, late in zip(capacities_rps[::2], capacities_rps[1::2], strict=True)]
    claim = "asynchronous models saturate later, on average"
    yield close_to("Figure 6", claim, 1.42, sum(gains) / len(gains), 0.15, unit="x")
    lasts = [
        not result.saturated
        for result in bench.simulate([("set-algebra", _steady("AIP1-1", rps)) for rps in (4096, 8192)])
    ]
    yield Claim(
        source="7.1.3",
        claim="AIP with one in-line and one response thread lasts to",
        published=4096,
        simulated=4096 * sum(lasts) or "less",
        unit="QPS",
        fitted=True,
        holds=lasts == [True, False],
    )


def _figure_8(best_us: dict[str, list[float]]) -> Iterator[Claim]:
    def over_best(model: str, load_rps: int) -> float:
        index = LOADS_RPS.index(load_rps)
        return best_us[model][index] / min(row[index] for row in best_us.values())

    yield close_to(
        "Figure 8",
        "SDB's p99 over SIP's at 64 QPS",
        1.4,
        best_us["SDB"][0] / best_us["SIP"][0],
        0.1,
        unit="x",
    )
    for model, load_rps in [("SIP", 64), ("SDP", 1024), ("SDP", 2048), ("SDB", 8192), ("SDB", 10_000)]:
        yield close_to(
            "Figure 8",
            f"{model}'s p99 over the best at {load_rps:,} QPS",
            1,
            over_best(model, load_rps),
            0.05,
            unit="x",
        )
    for model, load_rps in [
        ("SIB", 64),
        ("SDP", 64),
        ("SIB", 2048),
        ("SDB", 2048),
        ("SIP", 2048),
        ("SDP", 8192),
    ]:
        published = FIGURE_8[model][LOADS_RPS.index(load_rps)]
        claim = f"{model}'s p99 over the best at {load_rps:,} QPS"
        yield close_to("Figure 8", claim, published, over_best(model, load_rps), 0.15, unit="x")
    leaders = sorted({min(best_us, key=lambda model: over_best(model, rps)) for rps in (1024, 2048)})
    yield Claim(
        source="Figure 8",
        claim="the model that leads at 1,024 and 2,048 QPS",
        published="SDP",
        simulated=", ".join(leaders),
        fitted=False,
        holds=leaders == ["SDP"],
    )
    sustaining = [model for model, row in best_us.items() if row[-1] < math.inf]
    yield Claim(
        source="Figure 8",
        claim="the synchronous models that sustain 10K QPS",
        published="SDB",
        simulated=", ".join(sustaining),
        fitted=False,
        holds=sustaining == ["SDB"],
    )


def _steady_loads(
    bench: Bench, family: Family, policies: dict[str, Any], static_us: dict[Threads, list[float]]
) -> Iterator[Claim]:
    """None of these loads is one that the table was trained on.

    The lowest of many figures is partly luck, so the best static choices run again, beside the policies.
    """

    def by_load(chosen: list[Any]) -> list[float]:
        runs = [
            (family.service, _steady(threading, rps) | {"seed": 2 + trial})
            for threading, rps in zip(chosen, LOADS_RPS, strict=True)
            for trial in range(TRIALS)
        ]
        p99_us = [result["latency_us"]["p99"] for result in bench.simulate(runs)]
        return [fmean(p99_us[start : start + TRIALS]) for start in range(0, len(runs), TRIALS)]

    rankings = [
        sorted((row[index], str(threads)) for threads, row in static_us.items() if index < len(row))
        for index in range(len(LOADS_RPS))
    ]
    finals_us = [by_load([ranking[place][1] for ranking in rankings]) for place in range(FINALISTS)]
    best_us = [min(at_load) for at_load in zip(*finals_us, strict=True)]
    p99_us = {name: by_load([policies[name]] * len(LOADS_RPS)) for name in ("mutune", "adaptive")}
    for name, rival, rival_us, bound in [
        ("mutune", "the best static choice", best_us, 1.05),
        ("adaptive", "mutune", p99_us["mutune"], 1.1),
    ]:
        worst = max(own / other for own, other in zip(p99_us[name], rival_us, strict=True))
        yield Claim(
            source="7.2.2" if name == "mutune" else "8",
            claim=f"{family.service}: {name}'s p99 over that of {rival}, at the worst load; at most {bound}",
            published=bound if name == "mutune" else "left open",
            simulated=worst,
            unit="x",
            fitted=False,
            holds=worst <= bound,
        )


def _flash_crowd(bench: Bench, family: Family, policies: dict[str, Any]) -> Iterator[Claim]:
    steps = [
        {"rate": rate, "duration": length}
        for rate, length in [(100, "30s"), (family.crowd_rps, "1s"), (100, "30s")]
    ]
    crowd = {"load": {"arrivals": "stepped", "steps": steps, "even": True}, "duration": "61s"}
    names = [family.in_line, *family.crowd_p99_ms, "adaptive"]
    results = bench.simulate(
        [(family.service, crowd | {"policies.threading": policies.get(name, name)}) for name in names]
    )
    p99_ms = {
        name: result.load_steps[1]["latency_us"]["p99"] / 1000
        for name, result in zip(names, results, strict=True)
    }
    ridden_ms = 1.25 * p99_ms[family.dispatched]
    for name, figure_ms in p99_ms.items():
        if name == family.in_line:
            verb, published, holds = "collapses", "over 1,000 ms", figure_ms > 1000
        elif name in ("few-to-many", "time-window"):
            verb, published, holds = "spikes, to twice mutune's p99", None, figure_ms >= 2 * p99_ms["mutune"]
        elif name == family.dispatched:
            verb, published, holds = "rides it, under 2 ms", None, figure_ms < 2
        else:
            verb, published, holds = (
                f"rides it, within 25% of {family.dispatched}",
                "-",
                figure_ms <= ridden_ms,
            )
        yield Claim(
            source="Table 2",
            claim=f"a second of {family.crowd_rps:,} QPS: {name} {verb}",
            published=family.crowd_p99_ms.get(name, published),
            simulated=figure_ms,
            unit="ms",
            fitted=False,
            holds=holds,
        )


def _rows(
    bench: Bench, scenario: Any, configurations: list[Threads], loads_rps: list[Any]
) -> list[list[float]]:
    return bench.map(simulated_row, [(scenario, threads, loads_rps) for threads in configurations])


def _best_by_model(configurations: list[Threads], rows: list[list[float]]) -> dict[str, list[float]]:
    best_us = {threads.model: [math.inf] * len(LOADS_RPS) for threads in configurations}
    for threads, row in zip(configurations, rows, strict=True):
        for index, p99_us in enumerate(row):
            best_us[threads.model][index] = min(best_us[threads.model][index], p99_us)
    return best_us


def _steady(threading: Any, rate_rps: float) -> dict[str, Any]:
    duration_s = REQUESTS / rate_rps
    return {
        "policies.threading": threading,
        "load.rate": rate_rps,
        "duration": f"{duration_s}s",
        "warmup": f"{duration_s / 8}s",
    }
