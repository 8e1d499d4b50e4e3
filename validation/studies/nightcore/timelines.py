"""Managed concurrency as time goes by: under a steady load, and under a changing one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tailtwin.model.units import MS, SECOND
from tailtwin.sim.clients import Answer
from tailtwin.sim.simulation import Simulation
from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, close_to
from tailtwin.validation.studies.nightcore.latencies import AS_WRK2_REPORTS
from tailtwin.validation.studies.nightcore.rivals import OPENFAAS, UNMANAGED

SAMPLE_NS = 100 * MS
RATES_RPS = (600, 1200, 1800, 1200, 600, 1500)  # The paper gives only the highest.
STEP_S = 2


def _cpu_spread_percent(settings: dict[str, Any]) -> float:
    """The standard deviation of the node's use of CPU from one sample to the next."""
    simulation = Simulation("social-write", settings)
    used_ns = []
    for now_ns in range(2 * SECOND, 7 * SECOND, SAMPLE_NS):
        simulation.env.run(until=now_ns)
        used_ns.append(simulation.cpu_ns)
    return float(100 * np.std(np.diff(used_ns)) / SAMPLE_NS / simulation.nodes[0].view.cores)


def figure_4(bench: Bench) -> Iterator[Claim]:
    runs = [{"load.rate": 1200}, UNMANAGED | {"load.rate": 1200}, OPENFAAS | {"load.rate": 500}]
    managed, *others = bench.map(_cpu_spread_percent, [(settings,) for settings in runs])
    for system, spread in zip(("unmanaged Nightcore's", "OpenFaaS's"), others, strict=True):
        yield Claim(
            source="Figure 4",
            claim=f"{system} use of CPU swings at least twice as much as with managed concurrency",
            published="far more",
            simulated=spread / managed,
            unit="x",
            fitted=False,
            holds=spread >= 2 * managed,
        )


def _steps() -> list[tuple[float, float]]:
    """At each rate: the p99 in ms, and the hint of the service that composes posts."""
    simulation = Simulation("social-write", AS_WRK2_REPORTS | {"duration": f"{STEP_S * len(RATES_RPS)}s"})
    answers: list[Answer] = []
    simulation.on_answer(answers.append)
    simulation.set_rate(RATES_RPS[0])
    simulation.env.run(until=2 * SECOND)
    steps = []
    for rate_rps in RATES_RPS:
        answers.clear()
        simulation.set_rate(rate_rps)
        simulation.env.run(until=simulation.env.now + STEP_S * SECOND)
        p99_ms = float(np.percentile([answer.latency_ns for answer in answers], 99) / MS)
        steps.append((p99_ms, simulation.nodes[0].view.pools["compose_upload"].limit))
    return steps


def figure_6(bench: Bench) -> Iterator[Claim]:
    [steps] = bench.map(_steps, [()])
    tails_ms, hints = zip(*steps, strict=True)
    correlation = np.corrcoef(RATES_RPS, hints)[0, 1] if len(set(hints)) > 1 else 0
    yield Claim(
        source="Figure 6",
        claim="the concurrency hint follows the load: a correlation of 0.9 or more",
        published="follows",
        simulated=correlation,
        fitted=False,
        holds=correlation >= 0.9,
    )
    yield close_to(
        "Figure 6", "the rate at which p99 peaks", 1800, RATES_RPS[np.argmax(tails_ms)], 0.01, unit="/s"
    )
    yield close_to("Figure 6", "that peak", 10.07, max(tails_ms), 0.25, unit="ms")
