"""A simulated worker thread: it walks its jobs, and does what they need."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import FOR_ERRORS, FOR_OUTPUT, derive, fraction
from cython.cimports.tailtwin.model.memory import acquire, recycle
from cython.cimports.tailtwin.model.program import BLOCKED, CALL, FINISHED, WAIT, WORK, Action, Strand
from cython.cimports.tailtwin.model.sampler import draw
from cython.cimports.tailtwin.model.walker import arrive_at_join, begin_walk, next_need, resume
from cython.cimports.tailtwin.policies.records import COMPLETED, FAILED
from cython.cimports.tailtwin.sim.lifetimes import end_call, end_job, new_call
from cython.cimports.tailtwin.sim.messages import Task, Thread
from cython.cimports.tailtwin.sim.records import (
    Job,
    JoinCount,
    Note,
    Request,
    World,
    as_call,
    as_job,
    as_note,
    node_of,
    world_of,
)
from cython.cimports.tailtwin.sim.scripts import Scripts
from cython.cimports.tailtwin.sim.servers import call_directly
from cython.cimports.tailtwin.sim.threads import send, send_after, spend
from cython.cimports.tailtwin.sim.tracing import end_leg, trace_call, trace_finish, trace_run, trace_wait

MOST_DEBT_NS = cython.declare(cython.longlong, 10_000_000)


def on_start(thread: Thread, task: Task) -> int:
    world, job = world_of(thread), as_job(task)
    ops = job.plan.ops
    if ops:
        begin_walk(job.walk, ops, job.key, job.request.key)
        thread.runner.debt_ns += thread.language_ns
    else:
        cython.cast(Scripts, world.scripts).begin(job)
        thread.runner.debt_ns += world.handler_ns
    return advance(thread, task)


def on_reply(thread: Thread, task: Task) -> int:
    return advance(thread, take_reply(thread, task).task)


def on_timer(thread: Thread, task: Task) -> int:
    return advance(thread, take_timer(thread, task).task)


def take_reply(thread: Thread, task: Task) -> Job:
    """Resume the job that waits for it, and return that."""
    world, call = world_of(thread), as_call(task)
    job = call.caller
    if job.plan.ops:
        resume(job.walk, cython.cast(cython.pointer[Strand], call.waiter), call.outcome == COMPLETED)
        thread.runner.debt_ns += thread.language_ns
    else:
        cython.cast(Scripts, world.scripts).resume(job, call.waiter, call)
        thread.runner.debt_ns += world.handler_ns
    end_call(world, call)
    return job


def take_timer(thread: Thread, task: Task) -> Job:
    world, note = world_of(thread), as_note(task)
    job = note.job
    if cython.unlikely(task.trail):
        end_leg(task)
    if job.plan.ops:
        resume(job.walk, cython.cast(cython.pointer[Strand], note.waiter), True)
    else:
        cython.cast(Scripts, world.scripts).resume(job, note.waiter, cython.NULL)
    recycle(world.notes, note)
    return job


def on_cancel(thread: Thread, task: Task) -> int:
    """A job timed out. Unless it has ended since, it starts nothing more, and its worker is free at once."""
    world, note = world_of(thread), as_note(task)
    job = note.job
    if job.worker != thread or job.record_id != note.number or job.reported:
        recycle(world.notes, note)
        return 0
    _give_up(world, job)
    note.record, note.worker = job.record, thread
    return send(thread, task, node_of(thread).wiring.given_up, thread.engine)


def _give_up(world: World, job: Job) -> int:
    job.reported = job.walk.failed = True
    return 0 if job.plan.ops else cython.cast(Scripts, world.scripts).cancel(job)


def advance(thread: Thread, task: Task) -> int:
    """Run a job until it needs the core, blocks or ends. The thread reads no message while the job works."""
    world, job = world_of(thread), as_job(task)
    if cython.unlikely(thread.killed and not job.reported):
        _give_up(world, job)
    if cython.unlikely(job.attempt_id):
        trace_run(thread, job)
    action = cython.declare(Action)
    while True:
        if job.plan.ops:
            need = next_need(job.walk, cython.address(action), world.strands)
        elif thread.runner.debt_ns:
            spend(thread, task, 0, advance)  # A handler can see the clock.
            return 0
        else:
            need = cython.cast(Scripts, world.scripts).next_need(job, cython.address(action))
        if need == WORK:
            if thread.agenda.first or thread.runner.debt_ns + action.amount_ns > MOST_DEBT_NS:
                spend(thread, task, action.amount_ns, advance)
                return 0
            thread.runner.debt_ns += action.amount_ns
            continue
        if need == FINISHED:
            return _finish(thread, job)
        if need == BLOCKED:
            return end_leg(task) if job.attempt_id else 0
        if need == CALL:
            _call(thread, job, cython.address(action))
        elif need == WAIT:
            note = cython.cast(cython.pointer[Note], acquire(world.notes))
            note.job, note.waiter, note.task.key = job, action.waiter, action.key
            if cython.unlikely(job.attempt_id):
                trace_wait(thread, job, note.task)
            send_after(thread, note.task, node_of(thread).wiring.timer, action.amount_ns)
            note.task.to = job.worker
        else:
            job.join = action.subject
            spend(thread, task, 0, _join)
            return 0


def _join(thread: Thread, task: Task) -> int:
    world, job = world_of(thread), as_job(task)
    arrive_at_join(job.walk, _count_arrival(world, job.request, job.join), world.strands)
    return advance(thread, task)


def _call(thread: Thread, job: Job, action: Action) -> int:
    world = world_of(thread)
    call = new_call(world, job.request, action.subject, action.key)
    call.origin.parent_function = job.function
    call.detached, call.via_gateway = action.detach, action.gateway
    if cython.unlikely(job.attempt_id):
        trace_call(thread, call, job.attempt_id)
    if not action.detach:
        call.caller, call.waiter = job, action.waiter
        call.origin.parent, call.origin.parent_id = job.record, job.record_id
        call.origin.deadline_ns = job.deadline_ns
    if not job.plan.ops:
        cython.cast(Scripts, world.scripts).attach_input(call)
    if cython.unlikely(thread.intercept):
        return thread.intercept(thread, call.task)
    if node_of(thread).wiring.server_threads:
        return call_directly(thread, call)
    return send(thread, call.task, node_of(thread).wiring.invoke, thread.engine)


def _finish(thread: Thread, job: Job) -> int:
    if cython.unlikely(job.attempt_id):
        trace_finish(thread, job)
    if cython.unlikely(job.reported):
        return end_job(world_of(thread), job)
    job.reported = True
    if cython.unlikely(
        job.plan.error_rate > 0 and fraction(derive(job.key, FOR_ERRORS)) < job.plan.error_rate
    ):
        job.walk.failed = True
    job.outcome = FAILED if job.walk.failed else COMPLETED
    job.task.size_bytes = draw(job.plan.output_bytes, derive(job.key, FOR_OUTPUT))
    if cython.unlikely(job.task.has_payload):
        cython.cast(Scripts, world_of(thread).scripts).settle_output(job)
    if cython.unlikely(thread.intercept):
        return thread.intercept(thread, job.task)
    return send(thread, job.task, node_of(thread).wiring.finish, thread.engine)


def _count_arrival(world: World, request: Request, join: int) -> int:
    count = request.joins
    while count and count.join != join:
        count = count.next
    if not count:
        count = cython.cast(cython.pointer[JoinCount], acquire(world.joins))
        count.join, count.arrivals, count.next = join, 0, request.joins
        request.joins = count
    count.arrivals += 1
    return count.arrivals
