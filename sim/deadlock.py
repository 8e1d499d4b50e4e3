"""What the simulated calls and pools are waiting for, in which a deadlock is sought."""

from __future__ import annotations

from collections import defaultdict

import cython
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.policies.records import ABANDONED, NONE, QUEUED, RUNNING
from cython.cimports.tailtwin.sim.cluster import Cluster
from cython.cimports.tailtwin.sim.records import node_of, tagged

from tailtwin.policies.deadlock import Place, Waits, find_cycle


def find_deadlock(cluster: Cluster) -> list[str] | None:
    return find_cycle(_waits(cluster)) if _has_queued_callee(cluster) else None


@cython.cfunc
def _has_queued_callee(cluster: Cluster) -> cython.bint:
    """Every cycle has one, and looking costs nothing beside a graph of a million calls."""
    for node in range(cluster.world.node_count):
        dispatcher = cython.cast(Dispatcher, cluster.dispatchers[node])
        for index in range(0 if dispatcher.view.executors else dispatcher.calls.capacity):
            record = dispatcher.calls.records + index
            if record.state == QUEUED and tagged(record.origin.tag).caller:
                return True
    return False


def _call(cluster: Cluster, node: cython.int, index: cython.int) -> Place:
    dispatcher = cython.cast(Dispatcher, cluster.dispatchers[node])
    return Place("call", dispatcher.view.pool_names[dispatcher.calls.records[index].pool], node, index)


def _waits(cluster: Cluster) -> Waits:
    """What each running call and each pool is waiting for. A wait that a timeout will end is left out."""
    waits: Waits = defaultdict(list)
    for node in range(cluster.world.node_count):
        dispatcher = cython.cast(Dispatcher, cluster.dispatchers[node])
        for index in range(0 if dispatcher.view.executors else dispatcher.calls.capacity):
            record = dispatcher.calls.records + index
            if record.state not in (QUEUED, RUNNING, ABANDONED):
                continue
            pool = Place("pool", dispatcher.view.pool_names[record.pool], node, 0)
            if record.state != QUEUED and not dispatcher.pools.records[record.pool].launching:
                waits[pool].append(_call(cluster, node, index))
            if record.state != ABANDONED and record.lane == NONE and tagged(record.origin.tag).caller:
                job = tagged(record.origin.tag).caller
                if job.reported:  # It gave up, and its record may be another call's by now.
                    continue
                caller = _call(cluster, node_of(job.worker) - cluster.world.nodes, job.record)
                waits[caller].append(pool if record.state == QUEUED else _call(cluster, node, index))
    return waits
