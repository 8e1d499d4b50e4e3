"""Reads a cluster's counters into the parts of a result."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.histogram import Histogram, absorb, summarize
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.records import COMPLETED, FAILED, SHED, TIMED_OUT
from cython.cimports.tailtwin.sim.cluster import Cluster
from cython.cimports.tailtwin.sim.machines import busy_ns

from tailtwin.model.histogram import percentiles_us
from tailtwin.model.result import Calls, FunctionResult, KindResult, Latency, Requests


def requests(cluster: Cluster) -> Requests:
    outcomes = cluster.world.tally.outcomes
    ended = [outcomes[COMPLETED], outcomes[FAILED], outcomes[SHED]]
    return Requests(
        cluster.world.tally.offered, ended[0], ended[1], ended[2], cluster.world.tally.offered - sum(ended)
    )


def refused(cluster: Cluster) -> int:
    return cluster.world.tally.refused


def calls(cluster: Cluster) -> Calls:
    return Calls(cluster.world.tally.external_calls, cluster.world.tally.internal_calls)


def latency(cluster: Cluster) -> Latency:
    arena = Arena()
    return summarize(_merged(cluster, arena))


def percentiles(cluster: Cluster) -> dict[str, float | None]:
    arena = Arena()
    return percentiles_us(cython.cast(cython.p_char, _merged(cluster, arena))[: cython.sizeof(Histogram)])


@cython.cfunc
def _merged(cluster: Cluster, arena: Arena) -> cython.pointer[Histogram]:
    merged = cython.cast(cython.pointer[Histogram], arena.take(cython.sizeof(Histogram)))
    for kind in range(len(cluster.plan.kind_names)):
        if cluster.world.tally.kind_latency[kind]:
            absorb(merged, cluster.world.tally.kind_latency[kind])
    return merged


def request_kinds(cluster: Cluster) -> dict[str, KindResult]:
    results = {}
    for kind in range(len(cluster.plan.kind_names)):
        histogram = cluster.world.tally.kind_latency[kind]
        results[cluster.plan.kind_names[kind]] = KindResult(
            histogram.count if histogram else 0, summarize(histogram)
        )
    return results


def functions(cluster: Cluster) -> dict[str, FunctionResult]:
    results = {}
    for function in range(len(cluster.plan.function_names)):
        tally = cluster.world.tally.functions + function
        failed, timed_out, shed = tally.outcomes[FAILED], tally.outcomes[TIMED_OUT], tally.outcomes[SHED]
        attempts = tally.outcomes[COMPLETED] + failed + timed_out + shed
        name = cluster.plan.function_names[function]
        results[name] = FunctionResult(attempts, failed, timed_out, shed, summarize(tally.latency))
    return results


def cpu_ns(cluster: Cluster) -> float:
    """The CPU time that the worker nodes have used so far."""
    return sum([node_cpu_ns(cluster, node) for node in range(cluster.world.node_count)])


def node_cpu_ns(cluster: Cluster, number: cython.int) -> float:
    node = cluster.world.nodes + number
    return sum([busy_ns(node.domains + domain) for domain in range(node.domain_count)])
