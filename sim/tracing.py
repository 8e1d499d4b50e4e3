"""What the simulated clients, engines and workers tell the recorder.

A message carries the trail of the leg that it is part of, and the threads account for it as it passes. Each
hook here is called only for a call with an `attempt`, a job with an `attempt_id` or a task with a `trail`,
so a run that is not recorded pays one test of a field that it has at hand.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.memory import Arena, acquire, open_recycler, recycle
from cython.cimports.tailtwin.model.recorder import (
    ATTEMPTS,
    INBOUND,
    NETWORK,
    OUTBOUND,
    QUEUE,
    REQUESTS,
    RUN,
    SLEEP,
    WAITING_OFF_CORE,
    WAKE_UP,
    AttemptRow,
    LegKind,
    Recorder,
    RequestRow,
    is_sampled,
)
from cython.cimports.tailtwin.policies.records import CallRecord, Outcome
from cython.cimports.tailtwin.sim.clock import Clock
from cython.cimports.tailtwin.sim.messages import Task, Thread
from cython.cimports.tailtwin.sim.meters import Meter, Tracer, Trail, close_trail, move_trail, open_trail
from cython.cimports.tailtwin.sim.records import Call, Job, Request, World, node_of, world_of


def new_tracer(arena: Arena, clock: Clock, recorder: Recorder) -> Tracer:
    tracer = cython.cast(cython.pointer[Tracer], arena.take(cython.sizeof(Tracer)))
    tracer.recorder, tracer.clock = cython.cast(cython.p_void, recorder), clock
    open_recycler(tracer.meters, arena, cython.sizeof(Meter))
    open_recycler(tracer.trails, arena, cython.sizeof(Trail))
    open_recycler(tracer.attempts, arena, cython.sizeof(AttemptRow))
    return tracer


def is_traced(world: World, request: Request) -> bool:
    recorder = _tracer(world).recorder
    return (
        request.measured
        and cython.cast(Recorder, recorder).is_on
        and is_sampled(cython.cast(Recorder, recorder), request.number)
    )


def trace_request(world: World, request: Request, outcome: Outcome) -> int:
    row = cython.declare(RequestRow)
    row.request, row.kind, row.outcome = request.number, request.kind, outcome
    row.due_ns, row.answered_ns = request.due_ns, world.clock.now_ns
    return cython.cast(Recorder, _tracer(world).recorder).add(REQUESTS, cython.address(row))


def trace_call(thread: Thread, call: Call, parent: int) -> int:
    """A client, or the attempt `parent`, is about to send a call."""
    call.attempt = acquire(_tracer(world_of(thread)).attempts)
    row = _attempt(call)
    row.request, row.parent, row.function = call.request.number, parent, call.origin.function
    row.detached, row.retry = call.detached, 0
    _open_attempt(thread, call)
    if not parent:  # It may have waited for a connection.
        leg = cython.address(_trail(call.task).leg[0])
        leg.stages_ns[cython.cast(cython.int, QUEUE)] = leg.from_ns - call.request.due_ns
        leg.from_ns = call.request.due_ns
    return 0


def trace_queueing(call: Call) -> None:
    """A dispatcher or the gateway's cap has taken the call."""
    move_trail(_trail(call.task), cython.NULL, QUEUE)


def trace_dispatch(call: Call, job: Job, record: CallRecord) -> None:
    row = _attempt(call)
    row.dispatched_ns = record.started_ns
    row.thread = cython.cast(cython.pointer[Meter], job.worker.runner.meter).number
    _leave_queue(_trail(call.task), record.received_ns)
    job.attempt_id, job.task.trail, call.task.trail = row.id, call.task.trail, cython.NULL


def trace_run(thread: Thread, job: Job) -> int:
    """The worker takes the job in hand, unless it has it already."""
    if job.task.trail != cython.NULL and _trail(job.task).leg.kind == RUN:
        return 0
    end_leg(job.task)
    return _open_leg(thread, job.task, job.request, job.attempt_id, RUN)


def trace_wait(thread: Thread, job: Job, timer: Task) -> int:
    return _open_leg(thread, timer, job.request, job.attempt_id, SLEEP)


def trace_finish(thread: Thread, job: Job) -> int:
    end_leg(job.task)
    return 0 if job.reported else _open_leg(thread, job.task, job.request, job.attempt_id, OUTBOUND)


def trace_report(job: Job, call: Call) -> int:
    """The engine has a job's end. `call` is NULL if it has been answered without it."""
    if call:
        call.task.trail = job.task.trail
    else:
        recycle(_trail(job.task).tracer.trails, job.task.trail)
    job.task.trail = cython.NULL
    return 0


def trace_verdict(thread: Thread, call: Call, outcome: Outcome, latency_ns: int, retried: bool) -> int:
    """The dispatcher has closed an attempt."""
    world, row = world_of(thread), _attempt(call)
    row.node, row.outcome = node_of(thread).domains.machine.number, outcome
    row.received_ns, row.completed_ns = world.clock.now_ns - latency_ns, world.clock.now_ns
    cython.cast(Recorder, _tracer(world).recorder).add(ATTEMPTS, row)
    if row.dispatched_ns < 0:
        _leave_queue(_trail(call.task), row.received_ns)
        end_leg(call.task)
    if not call.task.trail:
        call.task.trail = open_trail(_tracer(world), cython.NULL, row.request, row.id, OUTBOUND)
        _trail(call.task).transit = QUEUE
    if retried:
        trace_queueing(call)
        end_leg(call.task)
        row.retry += 1
        _open_attempt(world.client, call)
        trace_queueing(call)
    return 0


def trace_answer(world: World, call: Call) -> int:
    """The call has reached whoever waited for it."""
    recycle(_tracer(world).attempts, call.attempt)
    call.attempt = cython.NULL
    return end_leg(call.task)


def trace_send(sender: Thread, task: Task) -> None:
    """Hops that cost nothing may have brought it here unseen."""
    move_trail(_trail(task), sender, QUEUE)


def trace_transit(task: Task) -> None:
    trail = _trail(task)
    move_trail(trail, cython.NULL, WAKE_UP if trail.leg.kind == SLEEP else NETWORK)
    # Whatever a timer takes beyond its delay is the kernel's lateness.
    trail.leg.stages_ns[cython.cast(cython.int, WAITING_OFF_CORE)] += task.delay_ns
    trail.charged.now_ns += task.delay_ns


def trace_delivery(task: Task) -> None:
    trail, route = _trail(task), task.route
    move_trail(trail, task.to, QUEUE)
    if route.early:  # Its cost will be part of a debt, and no burst of its own.
        trail.own_ns = route.receive_ns + route.handle_ns + route.epoll_ns + route.doorbell_ns


def end_leg(task: Task) -> int:
    trail, task.trail = _trail(task), cython.NULL
    return close_trail(trail) if trail else 0


def _tracer(world: World) -> Tracer:
    return cython.cast(cython.pointer[Tracer], world.tracer)


def _trail(task: Task) -> Trail:
    return cython.cast(cython.pointer[Trail], task.trail)


def _attempt(call: Call) -> AttemptRow:
    return cython.cast(cython.pointer[AttemptRow], call.attempt)


def _open_attempt(thread: Thread, call: Call) -> int:
    tracer, row = _tracer(world_of(thread)), _attempt(call)
    tracer.attempts_opened += 1
    row.id, row.thread, row.dispatched_ns = tracer.attempts_opened, -1, -1
    return _open_leg(thread, call.task, call.request, row.id, INBOUND)


def _open_leg(thread: Thread, task: Task, request: Request, attempt: int, kind: LegKind) -> int:
    task.trail = open_trail(_tracer(world_of(thread)), thread, request.number, attempt, kind)
    return 0


def _leave_queue(trail: Trail, received_ns: int) -> None:
    """A retry's time before it was received again is its backoff."""
    backoff_ns = received_ns - trail.charged.now_ns
    trail.leg.stages_ns[cython.cast(cython.int, WAITING_OFF_CORE)] += backoff_ns
    trail.charged.now_ns += backoff_ns
    move_trail(trail, cython.NULL, QUEUE)
