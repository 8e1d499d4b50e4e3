"""The load and the length of an imported scenario's run."""

from typing import NamedTuple

from tailtwin.model.callgraph import CallGraph
from tailtwin.model.units import MAX_NS, MAX_RATE_RPS, MS, SECOND, US

CORES = 8
WANTED_REQUESTS = 5000  # 50 of them lie above the p99
MAX_CALLS = 2_000_000  # a few seconds of simulation
BUSY_SHARE = 0.7  # of the capacity: a run at this load is still quick
LIGHT_SHARE = 0.1  # of the capacity: the load where the traces give no rate
CALL_OVERHEAD_NS = 2 * US  # bounds the capacity of an application that only waits


class Sizing(NamedTuple):
    rate_rps: float
    capacity_rps: float  # of the cores, roughly
    duration_ns: float
    warmup_ns: float


def recorded_rate_rps(arrivals_ns: list[int]) -> float | None:
    """The mean rate from the first arrival to the last, if time passed between them."""
    elapsed_ns = arrivals_ns[-1] - arrivals_ns[0]
    return min((len(arrivals_ns) - 1) * SECOND / elapsed_ns, MAX_RATE_RPS) if elapsed_ns else None


def size_run(graph: CallGraph, recorded_rps: float | None) -> Sizing:
    """Long enough for a p99 at the recorded rate, unless that would make a busy run slow."""
    work_ns = sum(visits * (graph.work_ns[name] + CALL_OVERHEAD_NS) for name, visits in graph.visits.items())
    capacity_rps = CORES * SECOND / work_ns
    longest_ns = max(1, *graph.holding_ns.values())
    # With no rate to go by, about one request is in flight at a time.
    light_rps = min(LIGHT_SHARE * capacity_rps, SECOND / longest_ns)
    rate_rps = float(f"{recorded_rps or light_rps:.3g}")
    busy_calls_per_s = max(rate_rps, BUSY_SHARE * capacity_rps) * graph.calls_per_request
    duration_s = min(WANTED_REQUESTS / rate_rps, MAX_CALLS / busy_calls_per_s)
    duration_ns = min(max(duration_s * SECOND, MS), MAX_NS / 4)
    warmup_ns = min(max(duration_ns / 10, 3 * longest_ns), duration_ns)
    return Sizing(rate_rps, capacity_rps, duration_ns, warmup_ns)
