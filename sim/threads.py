"""A thread's loop: do its own tasks, then read its messages, then wait. It needs a core only for what costs.

A message costs its sender a write, travels, wakes its receiver if that sleeps, and costs it a read.
CPU time whose end no other thread can see is run up as a debt, and spent in one burst with what follows it.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import NEVER, derive
from cython.cimports.tailtwin.model.sampler import draw, is_zero
from cython.cimports.tailtwin.policies.spinning import end_wait, note_overrun, should_spin
from cython.cimports.tailtwin.sim.clock import call_at
from cython.cimports.tailtwin.sim.cores import end_turn, give_way
from cython.cimports.tailtwin.sim.hardware import ON_CORE, Domain
from cython.cimports.tailtwin.sim.machines import end_spin, place, release_cpu, use_cpu
from cython.cimports.tailtwin.sim.messages import (
    BLOCK,
    BUSY,
    IDLE,
    POLL,
    SPIN_THEN_BLOCK,
    SPINNING,
    Route,
    Task,
    Thread,
    append,
    copy_ns,
    is_behind,
    prepend,
    run_in_line,
    take,
)
from cython.cimports.tailtwin.sim.meters import Tracer, add_meter, burst_begins, burst_ended
from cython.cimports.tailtwin.sim.tracing import trace_delivery, trace_send, trace_transit


def start(thread: Thread, domain: Domain) -> int:
    place(thread.runner, domain, _on_burst_end)
    if domain.machine.tracer:
        add_meter(thread.runner, cython.cast(cython.pointer[Tracer], domain.machine.tracer))
    return serve(thread)


def serve(thread: Thread) -> int:
    thread.activity = BUSY
    while True:
        if thread.agenda.first:
            task = take(thread.agenda)
        elif thread.inbox.first:
            task = take(thread.inbox)
            thread.unread -= 1
            if thread.batch:
                thread.batch -= 1
            elif task.route.epoll_ns:
                task.cost_ns += task.route.epoll_ns
                thread.batch = thread.unread if task.route.early else -1
            if task.route.early:
                thread.runner.debt_ns += task.cost_ns
                task.run(thread, task)
                continue
        else:
            return _rest(thread)
        if task.cost_ns or thread.runner.debt_ns:
            return _burst(thread, task, task.cost_ns)
        task.run(thread, task)


def _rest(thread: Thread) -> int:
    runner = thread.runner
    if runner.debt_ns:
        return _burst(thread, cython.NULL, 0)
    if thread.waiting == POLL:
        return _spin(thread)
    if thread.waiting == SPIN_THEN_BLOCK and not runner.domain.fluid:  # A fluid has no wake-ups to save.
        thread.wait_began_ns = runner.domain.clock.now_ns
        thread.spun = runner.state == ON_CORE and should_spin(thread.spinner, thread.wait_began_ns)
        if thread.spun:
            return _spin(thread)
    thread.activity = IDLE
    return release_cpu(runner)


def _spin(thread: Thread) -> int:
    """Each turn yields the core. While nobody else wants it, all the turns are one burst."""
    runner = thread.runner
    thread.activity, thread.turn_began_ns = SPINNING, runner.domain.clock.now_ns
    if runner.domain.fluid:
        return use_cpu(runner, NEVER // 2)
    if runner.state != ON_CORE:
        return use_cpu(runner, 0)
    runner.polling = bool(thread.waiting == POLL)
    if runner.core.waiting:
        return give_way(runner)
    runner.yielding = True
    until_ns = NEVER // 2 if runner.polling else thread.wait_began_ns + thread.spin_ns
    return use_cpu(runner, until_ns - thread.turn_began_ns)


def _on_turn_end(thread: Thread) -> int:
    runner, now_ns = thread.runner, thread.runner.domain.clock.now_ns
    runner.yielding = runner.polling = False
    if thread.waiting == SPIN_THEN_BLOCK:
        if runner.last_ran_ns >= thread.turn_began_ns and now_ns - runner.last_ran_ns > thread.spin_ns:
            note_overrun(thread.spinner, now_ns - runner.last_ran_ns, now_ns)
        if thread.inbox.first:
            end_wait(thread.spinner, True, now_ns - thread.wait_began_ns <= thread.spin_ns)
    if thread.inbox.first or thread.agenda.first:
        return serve(thread)
    if thread.waiting == POLL or (thread.waiting != BLOCK and now_ns < thread.wait_began_ns + thread.spin_ns):
        return _spin(thread)
    thread.activity = IDLE
    return release_cpu(runner)


def _burst(thread: Thread, task: Task, cost_ns: int) -> int:
    thread.task = task
    cost_ns += thread.runner.debt_ns
    thread.runner.debt_ns = 0
    if cython.unlikely(thread.runner.meter):
        burst_begins(thread, cost_ns)
    return use_cpu(thread.runner, cost_ns)


def _on_burst_end(target: object) -> int:
    thread = cython.cast(cython.pointer[Thread], target)
    if thread.activity == SPINNING:
        return _on_turn_end(thread)
    if cython.unlikely(thread.runner.meter):
        burst_ended(thread)
    task = thread.task
    if thread.batch < 0:
        thread.batch = thread.unread
    if task:
        thread.task = cython.NULL
        task.run(thread, task)
    return serve(thread)


def send_at_cost(sender: Thread, task: Task, route: Route, to: Thread) -> int:
    if cython.unlikely(task.trail):
        trace_send(sender, task)
    if to == sender:
        # Two roles on one thread, such as a gateway inside its engine, need no channel.
        task.cost_ns, task.run = route.handle_ns, route.handler
        append(sender.agenda, task)
        return 0
    task.route, task.to, task.delay_ns = route, to, 0
    task.cost_ns, task.run = route.send_ns + copy_ns(route, task.size_bytes), _on_sent
    if sender.outside:
        return transmit(task)
    if not task.cost_ns and not is_behind(sender):
        return _on_sent(sender, task)
    append(sender.agenda, task)
    return 0


def send_after(thread: Thread, task: Task, route: Route, delay_ns: int) -> int:
    """From a handler: set a timer, which comes back to the thread as a message."""
    task.route, task.to, task.delay_ns, task.size_bytes = route, thread, delay_ns, 0
    task.cost_ns, task.run = route.send_ns, _on_sent
    append(thread.agenda, task)
    return 0


def _on_sent(sender: Thread, task: Task) -> int:
    route, to = task.route, task.to
    if route.free and not task.delay_ns:
        if to.activity != IDLE:
            return deliver(task)
        return serve(to) if run_in_line(to, task, route) else 0
    if route.doorbell_ns and to.activity == IDLE:
        task.cost_ns, task.run = route.doorbell_ns, _on_rung
        prepend(sender.agenda, task)
        return 0
    return transmit(task)


def _on_rung(sender: Thread, task: Task) -> int:
    return transmit(task)


def transmit(task: Task) -> int:
    if cython.unlikely(task.trail):
        trace_transit(task)
    route = task.route
    delay_ns = task.delay_ns + cython.cast(cython.longlong, task.size_bytes * route.wire_ns_per_byte)
    if not is_zero(route.latency):
        task.key = derive(task.key, 0)
        delay_ns += draw(route.latency, task.key)
    if not delay_ns:
        return deliver(task)
    clock = task.to.runner.domain.clock
    return call_at(clock, task.alarm, clock.now_ns + delay_ns, deliver, task)


def deliver(target: object) -> int:
    """A task reaches the inbox of `task.to`, by `task.route`."""
    task = cython.cast(cython.pointer[Task], target)
    thread, route = task.to, task.route
    if cython.unlikely(task.trail):
        trace_delivery(task)
    task.cost_ns, task.run = (
        route.receive_ns + route.handle_ns + copy_ns(route, task.size_bytes),
        route.handler,
    )
    if thread.outside:
        return thread.intercept(thread, task) if thread.intercept else route.handler(thread, task)
    append(thread.inbox, task)
    thread.unread += 1
    if thread.activity == IDLE:
        task.cost_ns += route.doorbell_ns
        if thread.waiting == SPIN_THEN_BLOCK:
            awake_ns = thread.runner.domain.clock.now_ns + thread.runner.domain.machine.tunables.wake_fast_ns
            end_wait(thread.spinner, thread.spun, awake_ns - thread.wait_began_ns <= thread.spin_ns)
        return serve(thread)
    if thread.activity != SPINNING:
        return 0
    if thread.runner.domain.fluid:
        thread.activity = BUSY
        return end_spin(thread.runner)
    end_turn(thread.runner.core)
    thread.runner.polling = False
    return 0
