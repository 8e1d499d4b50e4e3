"""The simulated engine: I/O threads that tell the dispatcher what arrives, and carry out its orders."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import FOR_ATTEMPTS, NEVER, derive
from cython.cimports.tailtwin.model.memory import acquire, recycle
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.policies.records import (
    ANSWER,
    CANCEL,
    COMPLETED,
    FAILED,
    KILL,
    LAUNCH,
    NONE,
    RETRY,
    RUNNING,
    SHED,
    START,
    SWITCH,
    Order,
)
from cython.cimports.tailtwin.sim.clock import set_alarm
from cython.cimports.tailtwin.sim.crew import hand_over, switch_threads
from cython.cimports.tailtwin.sim.launcher import add_worker, kill_worker, launcher_of
from cython.cimports.tailtwin.sim.lifetimes import (
    copy_payload,
    drop_payload,
    end_call,
    end_job,
    record_latency,
)
from cython.cimports.tailtwin.sim.messages import Route, Task, Thread
from cython.cimports.tailtwin.sim.records import (
    Call,
    Job,
    Node,
    Note,
    as_call,
    as_job,
    as_note,
    next_gateway_thread,
    node_of,
    tagged,
    world_of,
)
from cython.cimports.tailtwin.sim.servers import answer_directly
from cython.cimports.tailtwin.sim.threads import send
from cython.cimports.tailtwin.sim.tracing import trace_dispatch, trace_queueing, trace_report, trace_verdict


def on_external_call(thread: Thread, task: Task) -> int:
    world_of(thread).tally.external_calls += as_call(task).request.measured
    return _receive(thread, as_call(task))


def on_internal_call(thread: Thread, task: Task) -> int:
    world, node, call = world_of(thread), node_of(thread), as_call(task)
    if cython.unlikely(call.caller and call.caller.worker.killed):
        call.outcome = FAILED
        return on_relayed_answer(thread, task)
    is_here = bool(
        cython.cast(Dispatcher, node.dispatcher).rules.functions[call.origin.function].pool != NONE
    )
    if is_here and node.wiring.local_calls and not call.via_gateway:
        world.tally.internal_calls += call.request.measured
        return _receive(thread, call)
    call.origin.parent = NONE
    embedded = bool(world.gateway_threads <= thread < world.gateway_threads + world.gateway_thread_count)
    embedded = embedded or bool(world.gateway_threads == node.front)
    return send(thread, task, node.wiring.relay, thread if embedded else next_gateway_thread(world))


def on_direct_call(thread: Thread, task: Task) -> int:
    world_of(thread).tally.internal_calls += as_call(task).request.measured
    return _receive(thread, as_call(task))


def on_finish(thread: Thread, task: Task) -> int:
    world, job = world_of(thread), as_job(task)
    if cython.unlikely(job.worker.killed):
        if cython.unlikely(job.attempt_id):
            trace_report(job, cython.NULL)
        return end_job(world, job)
    dispatcher, answer = node_of(thread).dispatcher, job.call.task
    is_awaited = bool(cython.cast(Dispatcher, dispatcher).calls.records[job.record].state == RUNNING)
    if cython.unlikely(job.attempt_id):
        trace_report(job, job.call if is_awaited else cython.NULL)
    if cython.likely(is_awaited and job.outcome == COMPLETED):
        answer.size_bytes = task.size_bytes
        if cython.unlikely(task.has_payload):
            copy_payload(world, task, answer)
        elif cython.unlikely(answer.has_payload):
            drop_payload(world, answer)
    cython.cast(Dispatcher, dispatcher).complete(job.record, job.outcome, world.clock.now_ns)
    end_job(world, job)
    return _obey(thread)


def on_given_up(thread: Thread, task: Task) -> int:
    world, note = world_of(thread), as_note(task)
    if not note.worker.killed:
        cython.cast(Dispatcher, node_of(thread).dispatcher).complete(note.record, FAILED, world.clock.now_ns)
    recycle(world.notes, note)
    return _obey(thread)


def on_relayed_answer(thread: Thread, task: Task) -> int:
    return send(thread, task, node_of(thread).wiring.reply, as_call(task).caller.worker)


def on_thread_ready(thread: Thread, task: Task) -> int:
    world, node, number = world_of(thread), node_of(thread), as_note(task).number
    recycle(world.notes, task)
    add_worker(world, node, number)
    cython.cast(Dispatcher, node.dispatcher).thread_ready(number, world.clock.now_ns)
    return _obey(thread)


def on_mail(thread: Thread, task: Task) -> int:
    task.size_bytes = task.onward_bytes
    return send(thread, task, task.onward_route, task.onward_to)


def on_tick(thread: Thread, task: Task) -> int:
    node = node_of(thread)
    node.alarm_ns = NEVER
    cython.cast(Dispatcher, node.dispatcher).expire(world_of(thread).clock.now_ns)
    return _obey(thread)


def watch_timers(node: Node) -> int:
    """Set the alarm for the dispatcher's next timer. One that has rung stays so until it is handled."""
    wake_ns = cython.cast(Dispatcher, node.dispatcher).wake_ns
    if cython.unlikely(wake_ns < node.alarm_ns):
        node.alarm_ns = wake_ns
        set_alarm(node.domains.clock, node.tick.alarm, wake_ns)
    return 0


def _receive(thread: Thread, call: Call) -> int:
    if cython.unlikely(call.attempt):
        trace_queueing(call)
    cython.cast(Dispatcher, node_of(thread).dispatcher).arrive(call.origin, world_of(thread).clock.now_ns)
    return _obey(thread)


def _obey(thread: Thread) -> int:
    node = node_of(thread)
    if node.io_thread_count > 1:
        # The burst that has just ended held the lock last. If another thread had it then, this one waits.
        now_ns = world_of(thread).clock.now_ns
        node.lock_free_ns = max(now_ns, node.lock_free_ns + node.wiring.lock_ns)
        thread.runner.debt_ns += node.lock_free_ns - now_ns
    orders = cython.cast(Dispatcher, node.dispatcher).orders
    while orders.next < orders.count:
        # It is good until the first send: a hop that runs in line may tell the dispatcher more.
        order = orders.items + orders.next
        orders.next += 1
        if order.kind == START:
            _start(thread, order)
        elif order.kind in (ANSWER, RETRY):
            _answer(thread, order)
        else:
            _manage(thread, order)
    return watch_timers(node)


def _start(thread: Thread, order: Order) -> int:
    world, node, call = world_of(thread), node_of(thread), tagged(order.tag)
    record = cython.cast(Dispatcher, node.dispatcher).calls.records + order.call
    request, worker = call.request, node.workers[order.thread]
    job = cython.cast(cython.pointer[Job], acquire(world.jobs))
    call.job, job.call, job.request, job.worker, job.reported = job, call, request, worker, False
    request.references += 1
    job.key = derive(derive(call.key, FOR_ATTEMPTS), record.attempt) if record.attempt else call.key
    job.record, job.record_id, job.deadline_ns = order.call, record.id, record.deadline_ns
    job.function, job.plan, job.attempt_id = call.origin.function, world.functions + call.origin.function, 0
    if cython.unlikely(call.attempt):
        trace_dispatch(call, job, record)
    job.task.size_bytes = call.task.size_bytes
    job.task.has_payload = False
    if cython.unlikely(call.task.has_payload):
        copy_payload(world, call.task, job.task)
    if cython.unlikely(worker == node.back):
        return hand_over(thread, job)
    return _send_on_channel(thread, job.task, node.wiring.start, worker)


def _answer(thread: Thread, order: Order) -> int:
    world, node, call = world_of(thread), node_of(thread), tagged(order.tag)
    if call.request.measured:
        tally = world.tally.functions + call.origin.function
        tally.outcomes[order.outcome] += 1
        if order.outcome == COMPLETED:
            record_latency(world, cython.address(tally.latency), order.latency_ns)
    if cython.unlikely(call.attempt):
        trace_verdict(thread, call, order.outcome, order.latency_ns, order.kind == RETRY)
    if order.kind == RETRY:
        return 0
    call.outcome = order.outcome
    if cython.unlikely(order.outcome != COMPLETED):
        call.request.was_shed |= order.outcome == SHED
        call.task.size_bytes = 0
    if call.gateway_thread:
        # A gateway that is embedded in a mid-tier runs on whichever thread has its message.
        gateway = thread if world.gateway_threads == node.front else call.gateway_thread
        return send(thread, call.task, node.wiring.report, gateway)
    if node.wiring.server_threads:
        return 0 if answer_directly(thread, call) else end_call(world, call)
    if call.caller:
        return _send_on_channel(thread, call.task, node.wiring.reply, call.caller.worker)
    return end_call(world, call)


def _manage(thread: Thread, order: Order) -> int:
    world, node = world_of(thread), node_of(thread)
    if order.kind == SWITCH:
        return switch_threads(thread)
    if order.kind == KILL:
        return kill_worker(node, order.thread)
    note = cython.cast(cython.pointer[Note], acquire(world.notes))
    note.number = order.thread
    note.task.size_bytes = 0
    if order.kind == LAUNCH:
        return _send_on_channel(thread, note.task, node.wiring.launch, launcher_of(world, node, order.pool))
    if order.kind == CANCEL:
        note.job = tagged(order.tag).job
        note.number = note.job.record_id
        return _send_on_channel(thread, note.task, node.wiring.cancel, note.job.worker)
    return _send_on_channel(thread, note.task, node.wiring.retire, node.workers[order.thread])


def _send_on_channel(thread: Thread, task: Task, route: Route, to: Thread) -> int:
    """Only the I/O thread that has a channel writes to it; the others go through its mailbox."""
    if to.engine == thread or node_of(thread).wiring.server_threads:
        return send(thread, task, route, to)
    task.onward_route, task.onward_to, task.onward_bytes = route, to, task.size_bytes
    task.size_bytes = 0
    return send(thread, task, node_of(thread).wiring.mailbox, to.engine)
