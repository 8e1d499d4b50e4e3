"""The load and the length of an imported scenario's run."""

import math
from typing import Any, NamedTuple

import numpy as np

from tailtwin.model.callgraph import CallGraph
from tailtwin.model.runtime import MAX_CORES
from tailtwin.model.tape import Tape
from tailtwin.model.units import MAX_NS, MAX_RATE_RPS, MS, SECOND, US, format_ns

CORES = 8  # at least
WANTED_REQUESTS = 5000  # 50 of them lie above the p99
MIN_REQUESTS_FOR_P99 = 500
MAX_CALLS = 2_000_000  # a few seconds of simulation
BUSY_SHARE = 0.7  # of the capacity: a run at this load is still quick
LIGHT_SHARE = 0.1  # of the capacity: the load where the traces give no rate
LIGHT_CALLS_PER_S = 10_000  # and at most this, which any engine serves with ease
RECORDED_SHARE = 0.5  # of the capacity, at most: the cores are doubled until the recorded load fits
CALL_OVERHEAD_NS = 2 * US  # bounds the capacity of an application that only waits
WINDOW_REQUESTS = 8  # on average, in each window in which arrivals are counted
MIN_WINDOWS = 5


class Sizing(NamedTuple):
    recorded_rps: float | None
    rate_rps: float
    cores: int
    capacity_rps: float  # of the cores, roughly
    duration_ns: float
    warmup_ns: float
    is_bursty: bool
    keeps_bursts: bool

    def tables(self, mix: dict[str, int]) -> dict[str, Any]:
        arrivals = "traced" if self.is_bursty and self.keeps_bursts else "poisson"
        return {
            "duration": format_ns(self.duration_ns, 2),
            "warmup": format_ns(self.warmup_ns, 2),
            "runtime": {"nodes": 1, "cores": self.cores},
            "load": {"arrivals": arrivals, "rate": self.rate_rps, "mix": mix},
        }

    def assumptions(self) -> list[str]:
        assumptions = [
            f"one node of {self.cores} cores, and no cap on workers; recorded times keep their queueing."
        ]
        if not self.recorded_rps:
            assumptions.append(
                f"a light load of {self.rate_rps:g} requests a second, as the traces give no rate."
            )
        else:
            pattern = "Poisson arrivals" + (", which lose the recorded bursts," if self.is_bursty else "")
            pattern = "arrivals in the recorded bursts," if self.is_bursty and self.keeps_bursts else pattern
            assumptions.append(
                f"{pattern} at the traces' mean rate; if they were sampled, the real rate was higher."
            )
        if self.rate_rps > self.capacity_rps:
            assumptions.append(
                f"that much work overloads them, as they serve about {self.capacity_rps:.3g} requests "
                "a second; raise runtime.nodes, or lower the CPU shares."
            )
        if (requests := self.rate_rps * self.duration_ns / SECOND) < MIN_REQUESTS_FOR_P99:
            assumptions.append(
                f"a short run, to stay quick under load. At this rate it has about {requests:.0f} requests; "
                "raise duration for a p99."
            )
        return assumptions


def size_run(graph: CallGraph, tape: Tape, keeps_bursts: bool) -> Sizing:
    """Long enough for a p99 at the recorded rate, unless that would make a busy run slow."""
    recorded_rps = min(tape.rate_rps, MAX_RATE_RPS) if tape.arrival_ns[-1] else None
    work_ns = sum(visits * (graph.work_ns[name] + CALL_OVERHEAD_NS) for name, visits in graph.visits.items())
    needed_cores = math.ceil((recorded_rps or 0) * work_ns / SECOND / RECORDED_SHARE)
    cores = cores_for(needed_cores)
    capacity_rps = cores * SECOND / work_ns
    longest_ns = max(1, *graph.holding_ns.values())
    # With no rate to go by, about one request is in flight at a time.
    light_rps = min(
        LIGHT_SHARE * capacity_rps, SECOND / longest_ns, LIGHT_CALLS_PER_S / graph.calls_per_request
    )
    rate_rps = float(f"{recorded_rps or light_rps:.3g}")
    busy_calls_per_s = max(rate_rps, BUSY_SHARE * capacity_rps) * graph.calls_per_request
    duration_s = min(WANTED_REQUESTS / rate_rps, MAX_CALLS / busy_calls_per_s)
    duration_ns = min(max(duration_s * SECOND, MS), MAX_NS / 4)
    warmup_ns = min(max(duration_ns / 10, 3 * longest_ns), duration_ns)
    is_bursty = recorded_rps is not None and _is_bursty(tape)
    return Sizing(
        recorded_rps, rate_rps, cores, capacity_rps, duration_ns, warmup_ns, is_bursty, keeps_bursts
    )


def cores_for(needed: int) -> int:
    """A power of two that one node can have."""
    return min(max(1 << (needed - 1).bit_length(), CORES), MAX_CORES)


def _is_bursty(tape: Tape) -> bool:
    """Whether counts of arrivals vary far more than Poisson's, whose variance is their mean."""
    if (windows := len(tape.arrival_ns) // WINDOW_REQUESTS) < MIN_WINDOWS:
        return False
    counts = np.diff(np.searchsorted(tape.arrival_ns, np.linspace(0, tape.period_ns, windows + 1)))
    return bool(counts.var() / counts.mean() > 1.25 + 4 * math.sqrt(2 / windows))
