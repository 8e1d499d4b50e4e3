"""Nightcore against RPC servers, OpenFaaS and itself with parts taken out, by the load that each carries."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, close_to
from tailtwin.validation.headroom import most_load_rps
from tailtwin.validation.studies.nightcore.latencies import AS_WRK2_REPORTS, on_servers
from tailtwin.validation.studies.nightcore.measured import RUNS, WORKLOADS

REQUESTS = 4_000
# At some rates wrk2's staggered connections fall in step, and a search needs a tail that rises with the load.
EVENLY = AS_WRK2_REPORTS | {"load.pacing.stagger": None}
UNMANAGED = {"policies.concurrency": "unlimited", "runtime.gateway_cap": 0, "runtime.workers.max": 1000}
RIVAL = UNMANAGED | {"policies.balancer": "round-robin", "runtime.workers": {"min": 32}}
RPC = RIVAL | {"runtime.preset": "rpc", "runtime.io_threads": 2}
OPENFAAS = RIVAL | {"runtime.preset": "openfaas", "runtime.gateway_threads": 16}
SYSTEMS: dict[str, dict[str, Any]] = {"OpenFaaS": OPENFAAS, "RPC servers": RPC, "Nightcore": {}}

# Nightcore's rate on 8 servers; the RPC servers' p99 at their saturation, in ms; then the load that OpenFaaS
# and Nightcore carry, over that saturation.
TABLE_5 = {
    "social-mixed": (16_000, 23.98, 0.29, 1.33),
    "movie": (6_400, 25.57, 0.30, 1.28),
    "hotel": (24_000, 19.73, 0.28, 2.67),
    "hipster": (11_200, 48.13, 0.29, 1.87),
}
ABLATION: dict[str, dict[str, Any]] = {
    "the baseline": UNMANAGED | {"runtime.internal_calls": "gateway", "runtime.channel": "tcp"},
    "with managed concurrency": {"runtime.internal_calls": "gateway", "runtime.channel": "tcp"},
    "with the fast path too": {"runtime.channel": "tcp"},
    "with message channels too": {},
}


def _search(scenario: str, settings: dict[str, Any], p99_ms: float, nightcore_rps: float) -> tuple[Any, ...]:
    """The arguments of `most_load_rps`."""
    middle = {"openfaas": 0.2, "rpc": 0.6}.get(settings.get("runtime.preset", ""), 0.9) * nightcore_rps
    return scenario, EVENLY | settings, 1000 * p99_ms, (middle / 2.5, middle * 2.5), REQUESTS


def _ratio(load_rps: float | None, base_rps: float | None) -> float | None:
    return (load_rps or 0) / base_rps if base_rps else None


def _in_order(source: str, what: str, loads_rps: dict[str, float | None]) -> Claim:
    """That they carry more load in the order given."""
    loads = {name: load or 0 for name, load in loads_rps.items()}
    return Claim(
        source=source,
        claim=f"{what}, by the load that they carry",
        published=" < ".join(loads),
        simulated=" < ".join(sorted(loads, key=loads.__getitem__)),
        fitted=False,
        holds=all(less < more for less, more in pairwise(loads.values())),
    )


def table_5(bench: Bench) -> Iterator[Claim]:
    searches = [
        _search(f"{workload}-4node", on_servers(8) | system, p99_ms, rate)
        for workload, (rate, p99_ms, *_) in TABLE_5.items()
        for system in SYSTEMS.values()
    ]
    found = iter(bench.map(most_load_rps, searches))
    for workload, (_, _, *published) in TABLE_5.items():
        loads = {system: next(found) for system in SYSTEMS}
        yield _in_order("Table 5", f"{workload} on 8 servers", loads)
        for system, ratio in zip(("OpenFaaS", "Nightcore"), published, strict=True):
            what = f"{workload}: {system}'s load over the RPC servers'"
            yield close_to(
                "Table 5", what, ratio, _ratio(loads[system], loads["RPC servers"]), 0.25, unit="x"
            )


def _goal(workload: str) -> tuple[float, float]:
    """The figures' goal for p99 is not stated. Ours is twice the p99 of the heaviest run, with that rate."""
    heaviest = [run for run in RUNS if run.workload == workload][-1]
    return 2 * heaviest.p99_ms, heaviest.rate_rps


def figure_7(bench: Bench) -> Iterator[Claim]:
    searches = [
        _search(workload, system, *_goal(workload)) for workload in WORKLOADS for system in SYSTEMS.values()
    ]
    found = iter(bench.map(most_load_rps, searches))
    for workload in WORKLOADS:
        loads = {system: next(found) for system in SYSTEMS}
        yield _in_order("Figure 7", f"{workload} on one server", loads)
        ratio = _ratio(loads["Nightcore"], loads["RPC servers"])
        yield Claim(
            source="Figure 7",
            claim=f"{workload}: Nightcore's load over the RPC servers'",
            published="1.27x to 1.59x",
            simulated=ratio,
            unit="x",
            fitted=False,
            holds=ratio is not None and 1.27 <= ratio <= 1.59,
        )


def figure_8(bench: Bench) -> Iterator[Claim]:
    searches = [
        _search("social-write", design, *_goal("social-write")) for design in (RPC, *ABLATION.values())
    ]
    rpc_rps, *loads = bench.map(most_load_rps, searches)
    yield _in_order(
        "Figure 8", "the four designs", {str(number): load for number, load in enumerate(loads, 1)}
    )
    base, managed, fast, whole = (_ratio(load, rpc_rps) for load in loads)
    what = [f"({number}) {name}: load over the RPC servers'" for number, name in enumerate(ABLATION, 1)]
    yield close_to("Figure 8", what[0], 1 / 3, base, 0.25, unit="x")
    yield close_to("Figure 8", what[1], 1, managed, 0.25, unit="x")
    holds = fast is not None and fast > 1
    yield Claim(
        source="Figure 8",
        claim=what[2],
        published="above 1x",
        simulated=fast,
        unit="x",
        fitted=False,
        holds=holds,
    )
    yield close_to("Figure 8", what[3], 1.33, whole, 0.25, unit="x")
