"""The scheduler with time slices: wake-ups, preemption, context switches and hyperthreads, as on Linux.

A core has one pending event: the end of its thread's burst or, if others wait, the tick that ends its slice.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.bits import put_bit
from cython.cimports.tailtwin.model.draws import NEVER, next_key
from cython.cimports.tailtwin.model.sampler import draw, standard_exponential
from cython.cimports.tailtwin.sim.clock import set_alarm
from cython.cimports.tailtwin.sim.hardware import DELAYED, ON_CORE, WAITING, Core, Runner
from cython.cimports.tailtwin.sim.meters import gained_core, joined_queue, lost_core
from cython.cimports.tailtwin.sim.placement import (
    core_for,
    core_to_relieve_on,
    waiter_to_pull,
    wake_delay_ns,
)
from cython.cimports.tailtwin.sim.queue_tree import EARLIER, LATER, neighbour, outermost
from cython.cimports.tailtwin.sim.runqueue import (
    insert,
    is_eligible,
    join,
    leave,
    preempts,
    remove,
    take_next,
)

# Only the last few interrupts of a long poll can matter, so its cost need not grow with its length.
GAPS_RECALLED = cython.declare(cython.int, 32)
MEAN_ROUNDS = cython.declare(cython.int, 8)  # that pollers with nothing to find go before they pause


def run(runner: Runner, burst_ns: int) -> int:
    """Give a thread a burst: at once if its last has just ended, or else by waking it."""
    runner.remaining_ns = burst_ns
    if runner.state != ON_CORE:
        return _wake(runner)
    return _switch(runner.core) if runner.core.must_switch else _set_alarm(runner.core)


def sleep(runner: Runner) -> int:
    """The thread whose burst has just ended has no more to do."""
    core = runner.core
    runner.last_ran_ns = core.clock.now_ns
    if cython.unlikely(runner.meter):
        lost_core(runner, core)
    if core.waiting and not is_eligible(core, runner):
        runner.state = DELAYED
        insert(core, runner)
    else:
        leave(core, runner)
    return _run_next(core, runner, core.tunables.block_ns)


def give_way(runner: Runner) -> int:
    """`sched_yield`, with others waiting: an eligible thread forfeits its slice, and the core picks again."""
    core = runner.core
    tunables, now_ns = core.tunables, core.clock.now_ns
    # Pollers' turns only repeat. They pause at a random one, and so go on from any point of the round.
    if runner.polling and not next_key(core.machine.noise) % (MEAN_ROUNDS * core.members) and _all_poll(core):
        runner.yielding, runner.remaining_ns, core.must_switch = True, NEVER // 2, False
        core.paused_virtual_ns = runner.virtual_ns
        return _set_alarm(core)
    if is_eligible(core, runner) and runner.virtual_deadline_ns > runner.virtual_ns:
        core.virtual_sum_ns += runner.virtual_deadline_ns - runner.virtual_ns
        runner.virtual_ns = runner.virtual_deadline_ns
    runner.remaining_ns = max(tunables.poll_ns, 100)  # Two that yield to each other must let time pass.
    if now_ns >= core.next_balance_ns:
        core.next_balance_ns = now_ns + max(tunables.slice_ns, tunables.tick_ns)
        _balance(core)
    return _switch(core)


def end_turn(core: Core) -> int:
    """If its thread is yielding, that notices a change half a turn later, on average."""
    runner = core.current
    if not runner.yielding:
        return 0
    _charge(core)
    turn_ns = core.tunables.poll_ns
    if core.waiting:  # It was no more on the core than they were.
        turn_ns += core.tunables.context_switch_ns
        core.virtual_sum_ns -= runner.virtual_ns - core.paused_virtual_ns
        runner.virtual_ns = core.paused_virtual_ns
    runner.yielding = False
    runner.remaining_ns = min(runner.remaining_ns, turn_ns // 2)
    return _set_alarm(core)


def end_early(runner: Runner) -> int:
    """End a spin as soon as the thread has a core."""
    if runner.polling:
        end_turn(runner.core)
    if runner.state == ON_CORE:
        _charge(runner.core)
    runner.remaining_ns, runner.polling = 0, False
    return _set_alarm(runner.core) if runner.state == ON_CORE else 0


def _all_poll(core: Core) -> bool:
    runner = outermost(core.queue, EARLIER)
    while runner and runner.polling:
        runner = neighbour(runner, LATER)
    return not runner


def _charge(core: Core) -> None:
    """Bring the running thread's accounts up to now."""
    runner = core.current
    elapsed_ns = core.clock.now_ns - core.charged_ns
    if not runner or elapsed_ns <= 0:
        return
    core.charged_ns += elapsed_ns
    core.domain.busy_ns += elapsed_ns
    core.virtual_sum_ns += elapsed_ns
    runner.virtual_ns += elapsed_ns
    if core.charged_ns >= core.burst_end_ns:
        runner.remaining_ns = 0
    else:
        runner.remaining_ns -= cython.cast(cython.longlong, elapsed_ns * core.speed)
    core.until_interrupt_ns -= elapsed_ns
    if cython.unlikely(core.until_interrupt_ns < 0):
        _interrupt(core)


def _interrupt(core: Core) -> None:
    """Add to the running thread's burst the interrupts that have come."""
    tunables, noise = core.tunables, core.machine.noise
    if not tunables.interrupt_gap_ns:
        core.until_interrupt_ns = NEVER
    is_polling = bool(core.current.yielding and core.current.polling)
    if is_polling and core.until_interrupt_ns < -GAPS_RECALLED * tunables.interrupt_gap_ns:
        core.until_interrupt_ns = cython.cast(cython.longlong, -GAPS_RECALLED * tunables.interrupt_gap_ns)
    while core.until_interrupt_ns < 0:
        length_ns = draw(tunables.interrupt, next_key(noise))
        if is_polling:
            # It loses nothing to one that is over, but is blind until one that is under way ends.
            blind_ns = max(0, core.clock.now_ns + core.until_interrupt_ns + length_ns - core.charged_ns)
            core.charged_ns += blind_ns
            core.domain.busy_ns += blind_ns
        else:
            core.current.remaining_ns += length_ns
        gap_ns = tunables.interrupt_gap_ns * standard_exponential(next_key(noise))
        core.until_interrupt_ns += 1 + cython.cast(cython.longlong, gap_ns)


def _wake(runner: Runner) -> int:
    """A waker on another core sends an interrupt if the thread is to run at once. A timer is one itself."""
    home = runner.core
    waker, tunables = home.machine.handling, home.tunables
    stays = bool(not home.current or (runner.state == DELAYED and tunables.wakes_in_place))
    core = home if stays else core_for(runner)
    if runner.state == DELAYED:
        _withdraw(runner)
    is_local = bool(waker != cython.NULL and waker.core == core)
    if core.current:
        _charge(core)
        runner.remaining_ns += tunables.wake_local_ns
    if not waker and home.current and home != core:
        _charge(home)
        home.current.remaining_ns += tunables.wake_interrupt_ns + tunables.wake_send_ns
        runner.remaining_ns += tunables.wake_interrupt_ns
        _set_alarm(home)
    if _admit(core, runner, 0 if is_local else tunables.wake_interrupt_ns):
        if waker and not is_local:
            waker.debt_ns += tunables.wake_send_ns
    elif not waker and tunables.wake_interrupt_ns:
        core.current.remaining_ns += tunables.wake_interrupt_ns
        _set_alarm(core)
    return 0


def _admit(core: Core, runner: Runner, interrupt_ns: int) -> bool:
    """Put a runnable thread on a core that has been charged. Returns whether the core had to be told."""
    if core.current:
        end_turn(core)
    join(core, runner)
    if not core.current:
        runner.state = ON_CORE
        core.current = runner
        delay_ns = wake_delay_ns(core)
        core.charged_ns = core.clock.now_ns + delay_ns
        core.domain.busy_ns += delay_ns  # Linux bills it to the thread.
        if cython.unlikely(runner.meter):
            gained_core(runner, delay_ns, 0)
        _set_busy(core, True)
        _set_alarm(core)
        return True
    runner.state = WAITING
    if cython.unlikely(runner.meter):
        joined_queue(runner)
    insert(core, runner)
    preempting = preempts(core, runner)
    if core.current == core.machine.handling:
        core.must_switch |= preempting
        return preempting
    if preempting:
        runner.remaining_ns += interrupt_ns
        _switch(core)
    else:
        _set_alarm(core)
    return preempting


def _switch(core: Core) -> int:
    """Put the running thread back in the queue, and pick again."""
    runner = core.current
    if runner.virtual_ns >= runner.virtual_deadline_ns:
        runner.virtual_deadline_ns = runner.virtual_ns + core.tunables.slice_ns
    runner.state = WAITING
    runner.last_ran_ns = core.clock.now_ns
    if cython.unlikely(runner.meter):
        lost_core(runner, core)
        joined_queue(runner)
    insert(core, runner)
    return _run_next(core, runner, 0)


def _run_next(core: Core, last: Runner, leaving_ns: int) -> int:
    core.must_switch = False
    runner = take_next(core) if core.queue else cython.NULL
    if not runner and core.domain.waiting:
        runner = waiter_to_pull(core)
        if runner:
            _withdraw(runner)
            join(core, runner)
    core.current = runner
    if not runner:
        core.idle_since_ns = core.clock.now_ns
        return _set_busy(core, False)
    runner.state = ON_CORE
    switch_ns = leaving_ns + core.tunables.context_switch_ns if runner != last else 0
    runner.remaining_ns += switch_ns
    if cython.unlikely(runner.meter):
        gained_core(runner, 0, switch_ns)
    return _set_alarm(core)


def _set_busy(core: Core, busy: bool) -> int:
    sibling = core.sibling
    put_bit(core.idle, not busy)
    put_bit(core.wholly_idle, not busy and not (sibling != cython.NULL and sibling.current != cython.NULL))
    if not sibling:
        return 0
    if not sibling.current:
        put_bit(sibling.wholly_idle, not busy)
    _charge(sibling)
    sibling.speed, sibling.stretch = core.tunables.speeds[busy], core.tunables.stretches[busy]
    return _set_alarm(sibling) if sibling.current and sibling.current != core.machine.handling else 0


def _withdraw(runner: Runner) -> None:
    """Take a thread out of the queue that it is in."""
    core = runner.core
    remove(core, runner)
    leave(core, runner)


def _balance(core: Core) -> int:
    target = core_to_relieve_on(core)
    if target:
        runner = outermost(core.queue, LATER)
        while runner.state != WAITING:
            runner = neighbour(runner, EARLIER)
        _withdraw(runner)
        _charge(target)
        _admit(target, runner, 0)
    return 0


def _set_alarm(core: Core) -> int:
    runner, tunables = core.current, core.tunables
    remaining_ns = runner.remaining_ns
    if core.sibling:
        remaining_ns = cython.cast(cython.longlong, min(remaining_ns * core.stretch, NEVER))
    alarm_ns = core.burst_end_ns = core.charged_ns + remaining_ns
    if core.waiting and not runner.yielding:
        slice_end_ns = core.charged_ns + max(0, runner.virtual_deadline_ns - runner.virtual_ns)
        if slice_end_ns < alarm_ns and tunables.tick_ns:
            # A slice ends only when the kernel looks.
            slice_end_ns += (tunables.tick_ns - slice_end_ns % tunables.tick_ns) % tunables.tick_ns
        alarm_ns = min(alarm_ns, slice_end_ns)
    return set_alarm(core.clock, core.alarm, alarm_ns)


def on_alarm(target: object) -> int:
    core = cython.cast(cython.pointer[Core], target)
    _charge(core)
    runner = core.current
    if runner.remaining_ns <= 0:
        machine = core.machine
        machine.handling = runner
        runner.on_burst_end(runner)
        machine.handling = cython.NULL
    elif core.waiting and core.clock.now_ns < core.burst_end_ns:
        _balance(core)
        _switch(core)
    else:
        _set_alarm(core)
    return 0
