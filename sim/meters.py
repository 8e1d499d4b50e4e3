"""Accounts for where a leg's time goes, while a run is recorded. It only watches: the run is the same.

A thread's meter counts the time that it has spent waking and in run queues. A trail follows one leg from
thread to thread. What it spends on a thread is that thread's waking and queueing, its own CPU time, and for
the rest a queue: it was behind something else.

A thread that has a debt is ahead of the clock. A leg that opens or closes there keeps its place in the burst
that will pay the debt, and gets its time when that burst ends.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.model.memory import acquire, recycle
from cython.cimports.tailtwin.model.recorder import (
    CHANNEL,
    ENGINE,
    GATEWAY,
    LEGS,
    QUEUE,
    RUN,
    RUN_QUEUE,
    SLICES,
    STAGE_COUNT,
    WAKE_UP,
    WORKER,
    WORKING,
    LegKind,
    Recorder,
    SliceRow,
    Stage,
)
from cython.cimports.tailtwin.sim.hardware import ON_CORE, Core, Runner
from cython.cimports.tailtwin.sim.messages import Thread
from cython.cimports.tailtwin.sim.meters import Meter, Reading, Tracer, Trail


def add_meter(runner: Runner, tracer: Tracer) -> int:
    runner.meter = acquire(tracer.meters)
    meter = _meter(runner)
    meter.tracer, meter.number, meter.queued_ns = tracer, tracer.threads_metered, NEVER
    tracer.threads_metered += 1
    return 0


def joined_queue(runner: Runner) -> None:
    meter = _meter(runner)
    meter.queued_ns = min(meter.queued_ns, meter.tracer.clock.now_ns)


def gained_core(runner: Runner, wake_ns: int, switch_ns: int) -> None:
    """A context switch counts as part of the wait for the core."""
    meter = _meter(runner)
    now_ns = meter.tracer.clock.now_ns
    meter.run_queue_ns += max(0, now_ns - meter.queued_ns) + switch_ns
    meter.wake_ns += wake_ns
    meter.queued_ns, meter.on_core_ns = NEVER, now_ns + wake_ns + switch_ns
    meter.is_switching = bool(switch_ns)
    if not meter.has_begun:
        meter.has_begun = True
        meter.begun.now_ns = meter.on_core_ns
        meter.begun.wake_ns, meter.begun.run_queue_ns = meter.wake_ns, meter.run_queue_ns


def lost_core(runner: Runner, core: Core) -> int:
    meter, thread = _meter(runner), cython.cast(cython.pointer[Thread], runner)
    reading = _read(meter.tracer, thread)
    meter.wake_ns, meter.run_queue_ns = reading.wake_ns, reading.run_queue_ns
    if meter.on_core_ns >= reading.now_ns:  # It was preempted before it could run.
        meter.has_begun = meter.has_begun and meter.begun.now_ns < meter.on_core_ns
        meter.on_core_ns = reading.now_ns
    elif cython.cast(Recorder, meter.tracer.recorder).takes_slices:
        row = cython.declare(SliceRow)
        row.request, row.node, row.thread = -1, core.domain.machine.number, meter.number
        row.core = core - core.domain.machine.cores
        row.role = WORKER if thread.engine else ENGINE if thread.node else GATEWAY
        row.from_ns, row.to_ns = meter.on_core_ns, reading.now_ns
        cython.cast(Recorder, meter.tracer.recorder).add(SLICES, cython.address(row))
    return 0


def burst_begins(thread: Thread, burst_ns: int) -> None:
    meter = _meter(thread.runner)
    meter.burst_ns, meter.begun = burst_ns, _read(meter.tracer, thread)
    meter.has_begun = thread.runner.domain.fluid or thread.runner.state == ON_CORE


def burst_ended(thread: Thread) -> int:
    meter = _meter(thread.runner)
    end = _read(meter.tracer, thread)
    if thread.task != cython.NULL and thread.task.trail != cython.NULL and meter.burst_ns:
        start = _within_burst(meter, end, meter.burst_ns - thread.task.cost_ns)
        spent_ns = end.now_ns - start.now_ns - (end.run_queue_ns - start.run_queue_ns)
        cython.cast(cython.pointer[Trail], thread.task.trail).own_ns += spent_ns
    while meter.deferred:
        trail = meter.deferred
        meter.deferred = trail.next
        if trail.opens_ns:
            trail.charged = _within_burst(meter, end, trail.opens_ns)
            trail.leg.from_ns, trail.opens_ns = trail.charged.now_ns, 0
        if trail.closes_ns:
            _charge(trail, _within_burst(meter, end, trail.closes_ns))
            _file(trail)
    return 0


def open_trail(tracer: Tracer, thread: Thread, request: int, attempt: int, kind: LegKind) -> Trail:
    trail = cython.cast(cython.pointer[Trail], acquire(tracer.trails))
    trail.tracer, trail.thread, trail.charged = tracer, thread, _read(tracer, thread)
    trail.own_ns = trail.opens_ns = trail.closes_ns = 0
    trail.leg.request, trail.leg.attempt, trail.leg.kind = request, attempt, kind
    trail.leg.from_ns = trail.charged.now_ns
    for stage in range(cython.cast(cython.int, STAGE_COUNT)):
        trail.leg.stages_ns[stage] = 0
    if thread != cython.NULL and thread.runner.debt_ns:
        _defer(trail)
        trail.opens_ns = thread.runner.debt_ns
    return trail


def move_trail(trail: Trail, thread: Thread, transit: Stage) -> None:
    """It is now with `thread` or, if that is NULL, in a transit that counts as that stage."""
    if thread == cython.NULL or thread != trail.thread:
        _charge(trail, _read(trail.tracer, trail.thread))
        trail.thread, trail.transit, trail.charged = thread, transit, _read(trail.tracer, thread)


def close_trail(trail: Trail) -> int:
    """The trail is no longer its owner's."""
    if trail.thread != cython.NULL and trail.thread.runner.debt_ns:
        _defer(trail)
        trail.closes_ns = trail.thread.runner.debt_ns
        return 0
    _charge(trail, _read(trail.tracer, trail.thread))
    return _file(trail)


def _meter(runner: Runner) -> Meter:
    return cython.cast(cython.pointer[Meter], runner.meter)


def _read(tracer: Tracer, thread: Thread) -> Reading:
    reading = cython.declare(Reading)
    reading.now_ns, reading.wake_ns, reading.run_queue_ns = tracer.clock.now_ns, 0, 0
    if thread == cython.NULL:
        return reading
    meter, domain = _meter(thread.runner), thread.runner.domain
    if domain.fluid:  # Every runnable thread falls behind the clock alike.
        reading.run_queue_ns = domain.updated_ns - domain.virtual_ns
        if domain.runnable > domain.size:
            share = 1 - cython.cast(cython.double, domain.size) / domain.runnable
            reading.run_queue_ns += cython.cast(cython.longlong, share * (reading.now_ns - domain.updated_ns))
        return reading
    ahead_ns = max(0, meter.on_core_ns - reading.now_ns)
    reading.wake_ns = meter.wake_ns - (0 if meter.is_switching else ahead_ns)
    reading.run_queue_ns = meter.run_queue_ns - (ahead_ns if meter.is_switching else 0)
    reading.run_queue_ns += max(0, reading.now_ns - meter.queued_ns)
    return reading


def _within_burst(meter: Meter, end: Reading, place_ns: int) -> Reading:
    """Once a burst has had a core, what delays it further is taken as spread evenly over it."""
    share = min(1.0, max(0.0, cython.cast(cython.double, place_ns) / max(1, meter.burst_ns)))
    reading = meter.begun
    reading.now_ns += cython.cast(cython.longlong, share * (end.now_ns - reading.now_ns) + 0.5)
    reading.wake_ns += cython.cast(cython.longlong, share * (end.wake_ns - reading.wake_ns) + 0.5)
    reading.run_queue_ns += cython.cast(
        cython.longlong, share * (end.run_queue_ns - reading.run_queue_ns) + 0.5
    )
    return reading


def _defer(trail: Trail) -> None:
    if not trail.opens_ns:
        meter = _meter(trail.thread.runner)
        trail.next, meter.deferred = meter.deferred, trail


def _charge(trail: Trail, reading: Reading) -> None:
    stages_ns = cython.address(trail.leg.stages_ns[0])
    rest_ns = max(0, reading.now_ns - trail.charged.now_ns)
    trail.leg.to_ns = trail.charged.now_ns + rest_ns
    if trail.thread == cython.NULL:
        stages_ns[cython.cast(cython.int, trail.transit)] += rest_ns
    else:
        rest_ns -= _allot(stages_ns, WAKE_UP, reading.wake_ns - trail.charged.wake_ns, rest_ns)
        rest_ns -= _allot(stages_ns, RUN_QUEUE, reading.run_queue_ns - trail.charged.run_queue_ns, rest_ns)
        if trail.leg.kind != RUN:
            rest_ns -= _allot(stages_ns, CHANNEL, trail.own_ns, rest_ns)
        _allot(stages_ns, WORKING if trail.leg.kind == RUN else QUEUE, rest_ns, rest_ns)
    trail.own_ns = 0


def _allot(stages_ns: list[int], stage: Stage, amount_ns: int, most_ns: int) -> int:
    amount_ns = max(0, min(amount_ns, most_ns))
    stages_ns[cython.cast(cython.int, stage)] += amount_ns
    return amount_ns


def _file(trail: Trail) -> int:
    tracer = trail.tracer
    cython.cast(Recorder, tracer.recorder).add(LEGS, trail.leg)
    recycle(tracer.trails, trail)
    return 0
