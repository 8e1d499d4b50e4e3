"""Runtimes with no engine: each service has a server of its own, with its own I/O threads.

A worker sends its calls to the gateway or, as an RPC library does, straight to a replica that it picks.
The node's dispatcher still keeps the queues, but no server waits for another's use of it.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.policies.records import NONE
from cython.cimports.tailtwin.policies.router import Router
from cython.cimports.tailtwin.sim.messages import Thread
from cython.cimports.tailtwin.sim.records import Call, Node, next_gateway_thread, node_of, world_of
from cython.cimports.tailtwin.sim.threads import send

from tailtwin.model.errors import InputError


def server_of(node: Node, pool: int) -> Thread:
    """One of the I/O threads of a pool's server, in turn."""
    node.next_connection = (node.next_connection + 1) % node.wiring.server_threads
    return node.io_threads + pool * node.wiring.server_threads + node.next_connection


def server_for(node: Node, call: Call) -> Thread:
    """For a node that has servers or a mid-tier."""
    pool = cython.cast(Dispatcher, node.dispatcher).rules.functions[call.origin.function].pool
    if cython.cast(Dispatcher, node.dispatcher).pools.records[pool].is_mid_tier:
        return node.front
    return server_of(node, pool) if node.wiring.server_threads else node.io_threads


def call_directly(worker: Thread, call: Call) -> int:
    world, home = world_of(worker), node_of(worker)
    if call.via_gateway or not home.wiring.local_calls:
        call.origin.parent = NONE
        return send(worker, call.task, home.wiring.relay, next_gateway_thread(world))
    call.gateway_record = cython.cast(Router, world.router).arrive(call.origin, False, world.clock.now_ns)
    node = world.nodes + cython.cast(Router, world.router).calls.records[call.gateway_record].host
    if node == home:
        return send(worker, call.task, node.wiring.invoke, server_for(node, call))
    if not node.wiring.server_threads:
        with cython.gil:
            raise InputError(
                'groups: one with server = "rpc" calls a function on an engine, which takes calls only from '
                'the gateway; give it internal_calls = "gateway"'
            )
    call.origin.parent = NONE
    return send(worker, call.task, node.wiring.invoke_afar, server_for(node, call))


def answer_directly(server: Thread, call: Call) -> int:
    """Returns whether anybody waits for the answer."""
    world, node = world_of(server), node_of(server)
    cython.cast(Router, world.router).complete(call.gateway_record, call.outcome, world.clock.now_ns)
    if not call.caller:
        return False
    worker = call.caller.worker
    if node_of(worker) == node:
        send(server, call.task, node.wiring.reply, worker)
    else:
        send(server, call.task, node.wiring.reply_afar, worker)
    return True
