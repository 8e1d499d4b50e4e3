"""What a call costs. The platform's costs were read from these two tables, so most claims here are fitted."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tailtwin.model.context import Context
from tailtwin.model.units import US
from tailtwin.sim.simulation import simulate
from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, close_to
from tailtwin.validation.studies.nightcore.rivals import RPC

TABLE_1_US = {
    "OpenFaaS": (1090, 3660, 5540),
    "Nightcore, external": (285, 536, 855),
    "Nightcore, internal": (39, 107, 154),
}
BUSY_PERCENT = {"RPC servers": 58.4, "Nightcore": 39.6}


def _one_at_a_time(preset: str, entry: str, **functions: Any) -> dict[str, Any]:
    return {
        "warmup": "0s",
        "duration": "2s",
        "functions": {"nop": {"steps": []}} | functions,
        "load": {"arrivals": "closed", "clients": 1, "mix": {entry: 1}},
        "runtime": {"preset": preset},
        "platform": {"preset": "ec2"},
    }


def _external_us(preset: str) -> list[float | None]:
    latency_us = simulate(_one_at_a_time(preset, "nop")).latency_us
    return [latency_us.p50, latency_us.p99, latency_us.p999]


def _internal_us() -> list[float | None]:
    took_ns = []

    async def caller(ctx: Context, payload: bytes) -> bytes:
        for _ in range(1000):
            started_ns = ctx.now_ns
            await ctx.call("nop", payload)
            took_ns.append(ctx.now_ns - started_ns)
        return payload

    simulate(_one_at_a_time("nightcore", "caller", caller={"handler": caller}), {"duration": "0.5s"})
    return list(np.percentile(took_ns, [50, 99, 99.9]) / US)


def table_1(bench: Bench) -> Iterator[Claim]:
    found = [*bench.map(_external_us, [("openfaas",), ("nightcore",)]), _internal_us()]
    for (system, published), simulated in zip(TABLE_1_US.items(), found, strict=True):
        for percentile, theirs, ours in zip(("p50", "p99", "p99.9"), published, simulated, strict=True):
            fitted = system.endswith("external") or (system == "OpenFaaS" and percentile == "p50")
            yield close_to(
                "Table 1",
                f"{system}: an empty call's {percentile}",
                theirs,
                ours,
                0.25,
                unit="us",
                fitted=fitted,
            )


def table_6(bench: Bench) -> Iterator[Claim]:
    load = {"load.rate": 1200, "duration": "3s"}
    results = bench.simulate([("social-write", load | RPC), ("social-write", load)])
    for (system, published), result in zip(BUSY_PERCENT.items(), results, strict=True):
        percent = 100 * result.cpu.busy_cores / result.cpu.cores
        what = f"{system}: CPU in use for social-write at 1200/s"
        yield close_to("Table 6", what, published, percent, 0.1, unit="%", fitted=True)
