"""Trains the table of the threading policies: each configuration's p99, from a light load to saturation."""

import gc
import math
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Any

from tailtwin.model.deployment import Deployment, NodeGroup
from tailtwin.model.errors import InputError
from tailtwin.model.reading import redeploy
from tailtwin.model.result import Result
from tailtwin.model.scenario import NOTHING_SCHEDULED, Scenario
from tailtwin.model.schema import plain
from tailtwin.model.units import SECOND
from tailtwin.policies.choosing import named_parameters, new_policy, written
from tailtwin.policies.latency_table import FORMAT, LatencyTable
from tailtwin.policies.thread_models import MAX_POOL_THREADS, Threads
from tailtwin.policies.trained import Trained
from tailtwin.sim.capacity import estimate_capacity_rps
from tailtwin.sim.environment import Environment
from tailtwin.sim.run import Run

# Of the capacity.
LOAD_SHARES = (1 / 256, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 0.4, 0.55, 0.7, 0.8, 0.9, 0.96)
CALLS_PER_RUN = 15_000
FEWEST_REQUESTS = 1000
PARTS = 5
MOST_COPIES = 4
HOPELESS = 20  # times its p99 at the lightest load: a short run that is this slow is not keeping up

Row = list[float]
RowMaker = Callable[[Scenario, list[Threads], list[float]], Iterable[Row]]

_trained: dict[str, LatencyTable] = {}


def with_tables(deployment: Deployment) -> Deployment:
    """The deployment with a table written into each threading policy that needs one."""
    settings = table_settings(deployment)
    return redeploy(deployment, settings) if settings else deployment


def table_settings(deployment: Deployment) -> dict[str, Any]:
    settings = {}
    for group in deployment.groups:
        chosen = group.policies.get("threading")
        policy = new_policy("threading", chosen) if group.mid_tier else None
        if isinstance(policy, Trained):
            table = policy.table or _trained_once(deployment, group, policy.asynchronous)
            given = chosen if isinstance(chosen, dict) else {"use": chosen}
            if isinstance(given["use"], Trained):
                given = {"use": type(policy), **named_parameters(given["use"])}
            if not isinstance(given.get("table"), dict):
                settings[deployment.key_of(group, "policies.threading")] = given | {"table": plain(table)}
    return settings


def train_table(
    deployment: Deployment,
    group: NodeGroup,
    asynchronous: bool,
    loads_rps: Sequence[float] = (),
    configurations: Sequence[Threads] = (),
    make_rows: RowMaker | None = None,
) -> LatencyTable:
    """For the mid-tier of `group`. By default the loads and the configurations follow from the capacity."""
    if not loads_rps:
        capacity_rps = estimate_capacity_rps(deployment, asynchronous)
        loads_rps = [float(f"{share * capacity_rps:.3g}") for share in LOAD_SHARES]
    loads_rps = sorted(set(loads_rps))
    configurations = list(configurations) or grid(deployment, group, asynchronous, loads_rps[-1])
    rows = list((make_rows or _simulated_rows)(deployment.scenario, configurations, loads_rps))
    if not any(rows):
        raise InputError(f"no threading configuration keeps up with {loads_rps[0]:,g} requests a second")
    calls_per_request = _calls_per_request(deployment, group)
    return LatencyTable(
        format=FORMAT,
        source="simulated",
        loads_rps=[load_rps * calls_per_request for load_rps in loads_rps],
        p99_us={str(threads): row for threads, row in zip(configurations, rows, strict=True)},
    )


def grid(deployment: Deployment, group: NodeGroup, asynchronous: bool, top_rps: float) -> list[Threads]:
    """Pools double up to what the top load can use. No more threads poll than there are cores."""
    cores = group.runtime.cores
    if asynchronous:
        sizes = [size for size in (1, 2, 4, 8) if size <= cores]
        pools = [(first, second) for first in sizes for second in sizes if first <= second <= 2 * first]
        every = [Threads(f"AI{wait}", network, 0, response) for wait in "PB" for network, response in pools]
        every += [Threads(f"AD{wait}", 1, workers, response) for wait in "PB" for workers, response in pools]
    else:
        busy = top_rps / group.runtime.nodes * _unloaded_ns(deployment) / SECOND
        doublings = math.ceil(math.log2(min(max(3 * busy, 4), MAX_POOL_THREADS)))
        sizes = [2**power for power in range(doublings + 1)]
        every = [Threads(f"SI{wait}", size) for wait in "PB" for size in sizes]
        every += [Threads(f"SD{wait}", 1, size) for wait in "PB" for size in sizes]
    return [threads for threads in every if not threads.polls or threads.network + threads.response <= cores]


def at_load(deployment: Deployment, threading: Any, load_rps: float, duration_s: float) -> Deployment:
    """With one threading policy on every mid-tier, and a steady load that is spaced as the scenario's is."""
    load = deployment.scenario.load
    arrivals = "constant" if load.even or load.arrivals in ("constant", "paced") else "poisson"
    settings = NOTHING_SCHEDULED | {
        "load": {"arrivals": arrivals, "rate": load_rps, "mix": deployment.mix, "generator": load.generator},
        "warmup": f"{math.ceil(duration_s * SECOND / 8)}ns",
        "duration": f"{math.ceil(duration_s * SECOND)}ns",
        "window": f"{math.ceil(duration_s * SECOND / PARTS)}ns",
    }
    settings |= {
        deployment.key_of(group, "policies.threading"): threading
        for group in deployment.groups
        if group.mid_tier
    }
    return redeploy(deployment, settings)


def row_of(loads_rps: Sequence[float], run: Callable[[float], Result]) -> Row:
    """Up to the first load that is not sustained.

    A figure is the median over the parts of a run: a stall that fell on one configuration says nothing of it.
    """
    row: Row = []
    for load_rps in loads_rps:
        result = run(load_rps)
        parts_us = [p99_us for p99_us in result.over_time.p99_us if p99_us is not None]
        if result.saturated or result.requests.shed or not parts_us:
            break
        if row and median(parts_us) > HOPELESS * row[0]:
            break
        row.append(max(median(parts_us), 0.001))
    return row


def simulated_row(scenario: Scenario, threads: Threads, loads_rps: Sequence[float]) -> Row:
    """Every run has the same requests, so configurations differ by no chance of their own."""
    gc.collect()  # Earlier runs are cycles, and the collector cannot see how much memory they hold.
    deployment = Deployment(scenario)
    requests = max(FEWEST_REQUESTS, CALLS_PER_RUN / deployment.graph.calls_per_request)
    return row_of(
        loads_rps,
        lambda rps: Run(at_load(deployment, str(threads), rps, requests / rps), Environment()).run(),
    )


def _simulated_rows(scenario: Scenario, configurations: list[Threads], loads_rps: list[float]) -> list[Row]:
    return [simulated_row(scenario, threads, loads_rps) for threads in configurations]


def _trained_once(deployment: Deployment, group: NodeGroup, asynchronous: bool) -> LatencyTable:
    """Runs that differ only in their load and their threading policy share a table."""
    deployment = _on_few_nodes(deployment)
    group = next(own for own in deployment.groups if own.name == group.name)
    neutral = at_load(deployment, "SDB", 1, 1).scenario
    if any(function.handler for function in neutral.functions.values()):  # Its code may have changed since.
        return train_table(deployment, group, asynchronous)
    key = repr([written(plain(neutral)), deployment.platform, group.name, asynchronous])
    if key not in _trained:
        _trained[key] = train_table(deployment, group, asynchronous)
    return _trained[key]


def _on_few_nodes(deployment: Deployment) -> Deployment:
    """In proportion. A table is one node's, and among many each would get too few of a run's calls."""
    copies = math.gcd(*[group.runtime.nodes for group in deployment.groups])
    if copies <= MOST_COPIES or deployment.scenario.logbook is not None:
        return deployment
    settings = dict(NOTHING_SCHEDULED)
    for group in deployment.groups:
        nodes = group.runtime.nodes // copies * MOST_COPIES
        settings[deployment.key_of(group, "runtime.nodes")] = nodes
        settings[deployment.key_of(group, "runtime.max_nodes")] = nodes
    return redeploy(deployment, settings)


def _unloaded_ns(deployment: Deployment) -> float:
    """A request's time with its overheads, which the call graph does not know."""
    gap_s = 10 * max(deployment.graph.latency_ns / SECOND, 0.001)
    result = Run(at_load(deployment, "SDB", 1 / gap_s, 100 * gap_s), Environment()).run()
    return 1000 * (result.latency_us.mean or 0)


def _calls_per_request(deployment: Deployment, group: NodeGroup) -> float:
    """That one node's mid-tier receives: the policy counts those."""
    calls = 0.0
    for function, service in deployment.service_of.items():
        if service in group.mid_tier:
            nodes = sum(other.runtime.nodes for other in deployment.groups if service in other.pools)
            calls += deployment.graph.visits[function] / nodes
    return calls or 1
