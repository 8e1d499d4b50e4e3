"""Simulated executors: one thread on each core, which hosts every function and runs tasks to completion.

The engine's and the worker's code both run on that thread. These handlers stand where the channel between
them would be, and pass calls and replies through the scheduler's table instead.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.model.memory import Arena, recycle
from cython.cimports.tailtwin.policies.records import NONE, PENDING, RUNNING
from cython.cimports.tailtwin.policies.scheduler import Scheduler
from cython.cimports.tailtwin.policies.tasks import BEGIN, REPLY
from cython.cimports.tailtwin.sim import engine, workers
from cython.cimports.tailtwin.sim.messages import Handler, Task, Thread, Threads, copy_ns
from cython.cimports.tailtwin.sim.records import (
    Job,
    Node,
    as_call,
    as_job,
    as_note,
    node_of,
    tagged,
    world_of,
)
from cython.cimports.tailtwin.sim.scripts import Scripts
from cython.cimports.tailtwin.sim.seats import Seat, seat_of, trace_host, trace_parking, trace_taking
from cython.cimports.tailtwin.sim.threads import deliver, send_at_cost, spend, start


def seat_executors(node: Node, schedulers: list[Scheduler]) -> int:
    """Start a node's `io_threads` as its executors. The gateway sees only those that listen."""
    arena = cython.cast(Arena, world_of(node.io_threads).arena)
    for core in range(len(schedulers)):
        scheduler, thread = cython.cast(Scheduler, schedulers[core]), node.io_threads + core
        seat = cython.cast(cython.pointer[Seat], arena.take(cython.sizeof(Seat)))
        seat.scheduler, seat.peers = cython.cast(cython.p_void, scheduler), node.io_threads
        seat.turn.route, seat.turn.to = node.wiring.turn, thread
        own = seat.node
        own.dispatcher, own.wiring = cython.cast(cython.p_void, scheduler.dispatcher), node.wiring
        own.domains, own.io_threads, own.io_thread_count, own.alarm_ns = node.domains + core, thread, 1, NEVER
        pools = scheduler.dispatcher.pools.count
        own.workers = cython.cast(Threads, arena.take(pools * cython.sizeof(cython.p_void)))
        for pool in range(pools):
            own.workers[pool] = thread
        own.tick.route, own.tick.to = node.wiring.tick, thread
        own.tick.alarm.callback, own.tick.alarm.target = deliver, own.tick
        thread.node, thread.engine = own, thread
        thread.waiting, thread.spin_ns = node.wiring.waiting, node.wiring.spin_ns
        start(thread, own.domains)
        engine.watch_timers(own)
    node.dispatcher, node.io_thread_count = node_of(node.io_threads).dispatcher, schedulers[0].listeners
    return 0


def swap_policy(thread: Thread, policy: object) -> int:
    scheduler, now_ns = cython.cast(Scheduler, seat_of(thread).scheduler), world_of(thread).clock.now_ns
    scheduler.swap(policy, now_ns)
    scheduler.dispatcher.wake_ns = now_ns  # so that the executor carries out the orders that this leaves
    return engine.watch_timers(node_of(thread))


def on_call(thread: Thread, task: Task) -> int:
    as_call(task).origin.parent = NONE  # The caller's record is in the dispatcher of its own home.
    return _ahead_of_agenda(thread, task, engine.on_internal_call)


def on_start(thread: Thread, task: Task) -> int:
    """This core's dispatcher has started a call."""
    return _ahead_of_agenda(thread, task, _place)


def on_finish(thread: Thread, task: Task) -> int:
    job, now_ns = as_job(task), world_of(thread).clock.now_ns
    trace_parking(task)
    return _wake(
        thread, cython.cast(Scheduler, seat_of(thread).scheduler).finish(job.place, job.outcome, now_ns)
    )


def on_reply(thread: Thread, task: Task) -> int:
    """An answer that has not waited in the queue, such as a timeout or one from the gateway, does so now."""
    if as_call(task) != seat_of(thread).answering:
        return _resume_later(thread, as_call(task).caller, task, workers.on_reply)
    seat_of(thread).answering = cython.NULL
    return workers.on_reply(thread, task)


def on_timer(thread: Thread, task: Task) -> int:
    return _resume_later(thread, as_note(task).job, task, workers.on_timer)


def on_cancel(thread: Thread, task: Task) -> int:
    """A job timed out. It starts nothing more, and replies once what it had under way has ended."""
    world, job = world_of(thread), as_note(task).job
    is_live = bool(job.record_id == as_note(task).number and job.worker == thread and not job.reported)
    if is_live and cython.cast(Scheduler, seat_of(thread).scheduler).cancel(job.place) != NONE:
        job.walk.failed = True
        if not job.plan.ops:
            cython.cast(Scripts, world.scripts).cancel(job)
    recycle(world.notes, task)
    return 0


def on_tick(thread: Thread, task: Task) -> int:
    engine.on_tick(thread, task)
    cython.cast(Scheduler, seat_of(thread).scheduler).tick(world_of(thread).clock.now_ns)
    return engine.watch_timers(node_of(thread))


def on_turn(thread: Thread, task: Task) -> int:
    """Between two tasks: see to the messages that have come, and then take the next."""
    seat, now_ns = seat_of(thread), world_of(thread).clock.now_ns
    cython.cast(Scheduler, seat.scheduler).rest(now_ns)
    seat.answering = cython.NULL
    seat.deferred = bool(thread.inbox.first != cython.NULL and not seat.deferred)
    if not seat.deferred:
        index = cython.cast(Scheduler, seat.scheduler).take(now_ns)
        if index == NONE:
            seat.turn_is_due = False
            return 0
        _run(thread, index)
    return deliver(task)


def _place(thread: Thread, task: Task) -> int:
    scheduler, job = seat_of(thread).scheduler, as_job(task)
    call = job.call
    parent = call.caller.place if call.caller != cython.NULL and call.gateway_thread == cython.NULL else NONE
    job.place = cython.cast(Scheduler, scheduler).open(job.record, parent, world_of(thread).clock.now_ns)
    cython.cast(Scheduler, scheduler).table.tasks[job.place].handle = cython.cast(cython.size_t, job)
    trace_parking(task)
    core = cython.cast(Scheduler, scheduler).post(job.place)
    thread.runner.debt_ns += _passing_ns(thread, task)
    _wake(thread, core)
    return _wake(thread, cython.cast(Scheduler, scheduler).summon(core))


def _run(thread: Thread, index: int) -> int:
    seat, wiring = seat_of(thread), node_of(thread).wiring
    record = cython.cast(Scheduler, seat.scheduler).table.tasks + index
    task = cython.cast(cython.pointer[Task], cython.cast(cython.size_t, record.handle))
    trace_taking(thread, task)
    if record.kind == BEGIN:
        job = as_job(task)
        answered = tagged(cython.cast(Scheduler, seat.scheduler).table.calls[index].origin.tag)
        if job.attempt_id and answered.job == job:
            trace_host(thread, answered)
        job.worker, job.outcome = thread, cython.cast(Scheduler, seat.scheduler).table.calls[index].outcome
        if job.outcome != PENDING:
            job.reported = True
            return on_finish(thread, task)
        thread.runner.debt_ns += wiring.timer.handle_ns + _passing_ns(thread, task)
        return workers.on_start(thread, task)
    if record.kind == REPLY:
        call = cython.cast(Scheduler, seat.scheduler).dispatcher.calls.records + record.call
        if call.state == RUNNING:
            seat.answering = tagged(call.origin.tag)
        spend(thread, task, wiring.invoke.handle_ns + 2 * _passing_ns(thread, task), engine.on_finish)
    else:
        spend(thread, task, 0, task.run)
    return cython.cast(Scheduler, seat.scheduler).close(index, world_of(thread).clock.now_ns)


def _resume_later(thread: Thread, job: Job, task: Task, then: Handler) -> int:
    scheduler, now_ns = seat_of(thread).scheduler, world_of(thread).clock.now_ns
    task.run = then
    trace_parking(task)
    index = cython.cast(Scheduler, scheduler).open_continuation(job.place, now_ns)
    cython.cast(Scheduler, scheduler).table.tasks[index].handle = cython.cast(cython.size_t, task)
    return _wake(thread, cython.cast(Scheduler, scheduler).post(index))


def _wake(thread: Thread, core: int) -> int:
    """Have a core look at the table, unless it is going to."""
    if core == NONE:
        return 0
    peer = seat_of(thread).peers + core
    seat = seat_of(peer)
    if seat.turn_is_due:
        return 0
    seat.turn_is_due = True
    return deliver(seat.turn) if peer == thread else send_at_cost(thread, seat.turn, seat.turn.route, peer)


def _ahead_of_agenda(thread: Thread, task: Task, handler: Handler) -> int:
    """A call is placed as it is made, and not after the work that its caller goes on to."""
    later = thread.agenda[0]
    thread.agenda.first = cython.NULL
    handler(thread, task)
    if later.first:
        if thread.agenda.first:
            thread.agenda.last.next = later.first
        else:
            thread.agenda.first = later.first
        thread.agenda.last = later.last
    return 0


def _passing_ns(thread: Thread, task: Task) -> int:
    """What it costs to put a payload in the table, or to take it out."""
    wiring = node_of(thread).wiring
    if task.size_bytes <= wiring.start.inline_bytes:
        return copy_ns(wiring.turn, task.size_bytes)
    return copy_ns(wiring.start, task.size_bytes)
