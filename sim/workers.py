"""A simulated worker thread: it walks its jobs, and does what they need."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import FOR_ERRORS, FOR_OUTPUT, derive, fraction
from cython.cimports.tailtwin.model.memory import acquire, recycle
from cython.cimports.tailtwin.model.program import BLOCKED, CALL, FINISHED, WAIT, WORK, Action, Strand
from cython.cimports.tailtwin.model.sampler import draw
from cython.cimports.tailtwin.model.walker import arrive_at_join, begin_walk, next_need, resume
from cython.cimports.tailtwin.policies.records import COMPLETED, FAILED
from cython.cimports.tailtwin.sim.lifetimes import end_call, new_call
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
from cython.cimports.tailtwin.sim.threads import send, send_after, spend


def on_start(thread: Thread, task: Task) -> int:
    world, job = world_of(thread), as_job(task)
    ops = world.functions[job.function].ops
    if ops:
        begin_walk(job.walk, ops, job.key, job.request.key)
    else:
        cython.cast(Scripts, world.scripts).begin(job)
    return _advance(thread, task)


def on_reply(thread: Thread, task: Task) -> int:
    world, call = world_of(thread), as_call(task)
    job = call.caller
    if world.functions[job.function].ops:
        resume(job.walk, cython.cast(cython.pointer[Strand], call.waiter), call.outcome == COMPLETED)
    else:
        cython.cast(Scripts, world.scripts).resume(job, call.waiter, call)
    end_call(world, call)
    return _advance(thread, job.task)


def on_timer(thread: Thread, task: Task) -> int:
    world, note = world_of(thread), as_note(task)
    job = note.job
    if world.functions[job.function].ops:
        resume(job.walk, cython.cast(cython.pointer[Strand], note.waiter), True)
    else:
        cython.cast(Scripts, world.scripts).resume(job, note.waiter, cython.NULL)
    recycle(world.notes, note)
    return _advance(thread, job.task)


def _advance(thread: Thread, task: Task) -> int:
    """Run a job until it needs the core, blocks or ends. The thread reads no message while the job works."""
    world, job = world_of(thread), as_job(task)
    action = cython.declare(Action)
    while True:
        if world.functions[job.function].ops:
            need = next_need(job.walk, cython.address(action), world.strands)
        else:
            need = cython.cast(Scripts, world.scripts).next_need(job, cython.address(action))
        if need == WORK:
            spend(thread, task, action.amount_ns, _advance)
            return 0
        if need == FINISHED:
            return _finish(thread, job)
        if need == BLOCKED:
            return 0
        if need == CALL:
            _call(thread, job, cython.address(action))
        elif need == WAIT:
            note = cython.cast(cython.pointer[Note], acquire(world.notes))
            note.job, note.waiter, note.task.key = job, action.waiter, action.key
            send_after(thread, note.task, node_of(thread).wiring.timer, action.amount_ns)
        else:
            arrive_at_join(job.walk, _count_arrival(world, job.request, action.subject), world.strands)


def _call(thread: Thread, job: Job, action: Action) -> int:
    world = world_of(thread)
    call = new_call(world, job.request, action.subject, action.key)
    call.origin.parent_function = job.function
    call.detached, call.via_gateway = action.detach, action.gateway
    if not action.detach:
        call.caller, call.waiter = job, action.waiter
        call.origin.parent, call.origin.parent_id = job.record, job.record_id
        call.origin.deadline_ns = job.deadline_ns
    if not world.functions[job.function].ops:
        cython.cast(Scripts, world.scripts).attach_input(call)
    return send(thread, call.task, node_of(thread).wiring.invoke, thread.engine)


def _finish(thread: Thread, job: Job) -> int:
    function = world_of(thread).functions + job.function
    if function.error_rate and fraction(derive(job.key, FOR_ERRORS)) < function.error_rate:
        job.walk.failed = True
    job.outcome = FAILED if job.walk.failed else COMPLETED
    job.task.size_bytes = draw(function.output_bytes, derive(job.key, FOR_OUTPUT))
    if job.task.has_payload:
        cython.cast(Scripts, world_of(thread).scripts).settle_output(job)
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
