"""Finds worker pools that wait for each other."""

from __future__ import annotations

from collections import defaultdict

import cython
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.policies.records import ABANDONED, NONE, QUEUED, RUNNING
from cython.cimports.tailtwin.sim.cluster import Cluster
from cython.cimports.tailtwin.sim.records import node_of, tagged

Place = tuple[str, int, int]  # a call's record or a pool, with its node and its index there


def find_deadlock(cluster: Cluster) -> list[str] | None:
    """The services of a cycle that nothing will break, with the first repeated at the end."""
    if not _has_queued_callee(cluster):
        return None
    waits = _waits(cluster)
    stuck = _stuck(waits)
    if not stuck:
        return None
    place = next(iter(stuck))
    path: dict[Place, int] = {}
    while place not in path:
        path[place] = len(path)
        place = next(filter(stuck.__contains__, waits[place]))
    cycle = [_service_of(cluster, waiter) for waiter in list(path)[path[place] :]]
    names = [
        name for position, name in enumerate(cycle) if name != cycle[(position + len(cycle) - 1) % len(cycle)]
    ] or cycle[:1]
    return [*names, names[0]]


def _stuck(waits: defaultdict[Place, list[Place]]) -> dict[Place, int]:
    """A call is stuck if anything that it waits for is; a pool, if all of its running calls are."""
    waiters_of = defaultdict(list)
    for waiter, all_awaited in waits.items():
        for awaited in all_awaited:
            waiters_of[awaited].append(waiter)
    # Start from everything, with how much must move before it can, and strike out what does.
    stuck = {waiter: 1 if waiter[0] == "pool" else len(all_awaited) for waiter, all_awaited in waits.items()}
    moving = [place for place in waiters_of if place not in stuck]
    while moving:
        for waiter in filter(stuck.__contains__, waiters_of[moving.pop()]):
            stuck[waiter] -= 1
            if not stuck[waiter]:
                del stuck[waiter]
                moving.append(waiter)
    return stuck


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


def _service_of(cluster: Cluster, place: Place) -> str:
    kind, node, index = place
    dispatcher = cython.cast(Dispatcher, cluster.dispatchers[node])
    return dispatcher.view.pool_names[index if kind == "pool" else dispatcher.calls.records[index].pool]


def _waits(cluster: Cluster) -> defaultdict[Place, list[Place]]:
    """What each running call and each pool is waiting for. A wait that a timeout will end is left out."""
    waits: defaultdict[Place, list[Place]] = defaultdict(list)
    for node in range(cluster.world.node_count):
        dispatcher = cython.cast(Dispatcher, cluster.dispatchers[node])
        for index in range(0 if dispatcher.view.executors else dispatcher.calls.capacity):
            record = dispatcher.calls.records + index
            pool = ("pool", node, record.pool)
            if record.state in (RUNNING, ABANDONED) and not dispatcher.pools.records[record.pool].launching:
                waits[pool].append(("call", node, index))
            if record.state in (QUEUED, RUNNING) and record.lane == NONE and tagged(record.origin.tag).caller:
                job = tagged(record.origin.tag).caller
                if job.reported:  # It gave up, and its record may be another call's by now.
                    continue
                caller = ("call", node_of(job.worker) - cluster.world.nodes, job.record)
                waits[caller].append(pool if record.state == QUEUED else ("call", node, index))
    return waits
