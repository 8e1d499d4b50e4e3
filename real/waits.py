"""What a live node's calls and pools are waiting for, in which a deadlock can be sought."""

from __future__ import annotations

from collections import defaultdict

import cython
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.policies.records import ABANDONED, NONE, QUEUED, RUNNING
from cython.cimports.tailtwin.real.calls import tagged
from cython.cimports.tailtwin.real.engine import Engine
from cython.cimports.tailtwin.real.messages import AT_JOIN, DETACHED

from tailtwin.policies.deadlock import Place, Waits


def waits_on(engine: Engine) -> Waits:
    """Under the lock. A wait that the scenario's own timeouts will end is left out.

    Both ends of a call through the gateway know it by its request and key, so nodes' waits can be merged.
    """
    waits: Waits = defaultdict(list)
    calls, names = engine.dispatcher.calls, engine.dispatcher.rules.service_names
    for index in range(calls.capacity):
        record = calls.records + index
        if record.state not in (QUEUED, RUNNING, ABANDONED):
            continue
        pool = Place("pool", names[record.origin.function], engine.node, 0)
        if record.state != QUEUED and not engine.dispatcher.pools.records[record.pool].launching:
            waits[pool].append(_call(engine, index))
        if record.state == ABANDONED or record.deadline_ns != NEVER or record.origin.parent_function == NONE:
            continue
        awaited = pool if record.state == QUEUED else _call(engine, index)
        if record.origin.parent == NONE:
            sent = tagged(record.origin.tag).message.header
            waits[Place("relay", names[sent.function], sent.request, sent.key)].append(awaited)
        elif calls.records[record.origin.parent].id == record.origin.parent_id:
            waits[_call(engine, record.origin.parent)].append(awaited)
    for index in range(engine.relayed.capacity):
        if engine.relayed.records[index].state == RUNNING:
            sent = tagged(engine.relayed.records[index].origin.tag).message.header
            caller = calls.records + sent.parent
            is_same = bool(caller.state == RUNNING and caller.origin.request == sent.request)
            if is_same and not sent.flags & (AT_JOIN | DETACHED):
                waits[_call(engine, sent.parent)].append(
                    Place("relay", names[sent.function], sent.request, sent.key)
                )
    return waits


def _call(engine: Engine, index: cython.int) -> Place:
    record = engine.dispatcher.calls.records + index
    return Place(
        "call", engine.dispatcher.rules.service_names[record.origin.function], engine.node, record.id
    )
