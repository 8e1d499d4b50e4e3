"""Worker threads' beginnings and ends. Each pool has a launcher, which spends CPU time to start one."""

from __future__ import annotations

import cython
from cython.cimports.libc.string import memcpy
from cython.cimports.tailtwin.model.draws import next_key
from cython.cimports.tailtwin.model.memory import Arena, recycle
from cython.cimports.tailtwin.model.sampler import draw
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.sim.machines import end_spin
from cython.cimports.tailtwin.sim.messages import BLOCK, IDLE, SPINNING, Task, Thread, Threads, Waiting
from cython.cimports.tailtwin.sim.records import Node, World, node_of, world_of
from cython.cimports.tailtwin.sim.servers import server_of
from cython.cimports.tailtwin.sim.threads import send, serve, spend, start


def add_worker(world: World, node: Node, number: int) -> int:
    if number >= node.worker_capacity:
        capacity = 2 * number + 8
        workers = cython.cast(Arena, world.arena).take(capacity * cython.sizeof(cython.p_void))
        if node.workers:
            memcpy(workers, node.workers, node.worker_capacity * cython.sizeof(cython.p_void))
        node.workers, node.worker_capacity = cython.cast(Threads, workers), capacity
    thread = node.workers[number]
    pool = cython.cast(Dispatcher, node.dispatcher).pools.threads[number].pool
    if cython.cast(Dispatcher, node.dispatcher).pools.records[pool].is_mid_tier:
        node.workers[number] = node.back
        return 0
    language_ns = node.wiring.language_ns[pool]
    waiting = node.wiring.waiting if language_ns < 0 else BLOCK  # A program has a pipe, and cannot spin.
    if not thread:
        node.workers[number] = _open_channel(world, node, pool, waiting)
        node.workers[number].language_ns = max(0, language_ns)
        return 0
    # The dispatcher has given a retired thread's number to a new one, so its record serves again.
    thread.waiting, thread.language_ns = waiting, max(0, language_ns)
    if node.wiring.server_threads:
        thread.engine = server_of(node, pool)
    return serve(thread) if thread.activity == IDLE else 0


def kill_worker(node: Node, number: int) -> int:
    """Its burst ends now. Its jobs then wind up at no cost, and nothing that it sends is heard."""
    thread = node.workers[number]
    node.workers[number] = cython.NULL
    thread.killed, thread.waiting = True, BLOCK
    return end_spin(thread.runner) if thread.task != cython.NULL or thread.activity == SPINNING else 0


def launcher_of(world: World, node: Node, pool: int) -> Thread:
    if not node.launchers[pool]:
        node.launchers[pool] = _open_channel(world, node, pool, BLOCK)
    return node.launchers[pool]


def on_launch(thread: Thread, task: Task) -> int:
    start_ns = draw(world_of(thread).worker_start, next_key(thread.runner.domain.machine.noise))
    spend(thread, task, start_ns, _on_launched)
    return 0


def on_retire(thread: Thread, task: Task) -> int:
    recycle(world_of(thread).notes, task)
    thread.waiting = BLOCK
    return 0


def _on_launched(thread: Thread, task: Task) -> int:
    return send(thread, task, node_of(thread).wiring.ready, thread.engine)


def _open_channel(world: World, node: Node, pool: int, waiting: Waiting) -> Thread:
    """A new thread, whose channel goes to the next I/O thread in turn."""
    thread = cython.cast(cython.pointer[Thread], cython.cast(Arena, world.arena).take(cython.sizeof(Thread)))
    thread.world, thread.node = world, node
    thread.waiting, thread.spin_ns = waiting, node.wiring.spin_ns
    thread.engine = (
        server_of(node, pool) if node.wiring.server_threads else node.io_threads + node.next_channel
    )
    node.next_channel = (node.next_channel + 1) % node.io_thread_count
    start(thread, node.worker_domain)
    return thread
