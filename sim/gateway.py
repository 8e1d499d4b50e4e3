"""The simulated gateway. It carries messages; the router decides."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.records import NONE
from cython.cimports.tailtwin.policies.router import Router
from cython.cimports.tailtwin.sim.lifetimes import end_call
from cython.cimports.tailtwin.sim.messages import Task, Thread
from cython.cimports.tailtwin.sim.records import as_call, node_of, tagged, world_of
from cython.cimports.tailtwin.sim.servers import server_for
from cython.cimports.tailtwin.sim.threads import send
from cython.cimports.tailtwin.sim.tracing import trace_queueing


def on_call(thread: Thread, task: Task) -> int:
    """From a client, or from an engine for one of its workers."""
    world, call = world_of(thread), as_call(task)
    call.gateway_thread = thread
    index = cython.cast(Router, world.router).arrive(call.origin, not call.caller, world.clock.now_ns)
    if index != NONE:
        return _forward(thread, index)
    if call.attempt:
        trace_queueing(call)
    return 0


def on_answer(thread: Thread, task: Task) -> int:
    world, call = world_of(thread), as_call(task)
    released = cython.cast(Router, world.router).complete(
        call.gateway_record, call.outcome, world.clock.now_ns
    )
    if call.caller:
        worker = call.caller.worker
        wiring = node_of(worker).wiring
        send(thread, task, wiring.relay_back, worker if wiring.server_threads else worker.engine)
    elif call.detached:
        end_call(world, call)
    else:
        send(thread, task, world.respond, world.client)
    return 0 if released == NONE else _forward(thread, released)


def _forward(thread: Thread, index: int) -> int:
    world = world_of(thread)
    record = cython.cast(Router, world.router).calls.records + index
    call, node = tagged(record.origin.tag), world.nodes + record.host
    call.gateway_record = index
    if node.wiring.server_threads or (node.front != cython.NULL and node_of(thread) != node):
        return send(thread, call.task, node.wiring.forward, server_for(node, call))
    if world.gateway_threads == node.io_threads:
        return send(thread, call.task, node.wiring.forward, thread)
    node.next_connection = node.next_connection + 1 if node.next_connection + 1 < node.io_thread_count else 0
    return send(thread, call.task, node.wiring.forward, node.io_threads + node.next_connection)
