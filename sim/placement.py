"""Which core a thread wakes on or is moved to, and how long an idle core takes to wake."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import exp2
from cython.cimports.tailtwin.model.bits import next_bit
from cython.cimports.tailtwin.model.draws import fraction, next_key
from cython.cimports.tailtwin.model.sampler import draw, standard_exponential
from cython.cimports.tailtwin.sim.hardware import WAITING, Core, Domain, Runner, Tunables
from cython.cimports.tailtwin.sim.queue_tree import EARLIER, LATER, neighbour, outermost

# Linux's own constants.
LOAD_HALF_LIFE_NS = cython.declare(cython.double, 32e6)
IMBALANCE = cython.declare(cython.double, 1.17)


def core_for(runner: Runner) -> Core:
    """For a thread whose last core is busy: an idle one, best with an idle sibling; or else that last one."""
    domain, last = runner.domain, runner.core
    index = next_bit(domain.wholly_idle, domain.words, last.index)
    if index < 0 and last.sibling:
        index = next_bit(domain.idle, domain.words, last.index)
        if index >= 0 and _distance(last, index) >= last.tunables.idle_search:
            return last if last.sibling.current or last.sibling.domain != domain else last.sibling
    if index < 0 or _distance(last, index) > _search_width(domain):
        return last
    return domain.cores + index


def _distance(core: Core, index: int) -> int:
    """How far round from a core a search has gone by the time that it reaches an index."""
    return index - core.index + (index < core.index) * core.domain.size


def _search_width(domain: Domain) -> int:
    """The busier the cores have lately been, the fewer are searched: Linux's SIS_UTIL."""
    elapsed_ns = domain.clock.now_ns - domain.reviewed_ns
    if domain.machine.tunables.search_shrinks and elapsed_ns > domain.machine.tunables.tick_ns:
        latest = (domain.busy_ns - domain.reviewed_busy_ns) / elapsed_ns / domain.size
        domain.utilisation = latest + (domain.utilisation - latest) * exp2(-elapsed_ns / LOAD_HALF_LIFE_NS)
        domain.reviewed_ns, domain.reviewed_busy_ns = domain.clock.now_ns, domain.busy_ns
        crowding = IMBALANCE * domain.utilisation
        domain.search_width = cython.cast(cython.int, domain.size * max(0.0, 1 - crowding * crowding))
    return domain.search_width


def waiter_to_pull(core: Core) -> Runner:
    """For a core that is about to idle: one of the others' waiters whose cache has gone cold, or NULL."""
    domain, tunables = core.domain, core.tunables
    if fraction(next_key(core.machine.noise)) >= tunables.pull_chance:
        return cython.NULL
    start = index = next_bit(domain.crowded, domain.words, core.index)
    while True:
        runner = outermost(domain.cores[index].queue, EARLIER)
        while runner and not domain.cores[index].current.yielding:  # Pollers keep their caches warm.
            if runner.state == WAITING and domain.clock.now_ns - runner.last_ran_ns >= tunables.cache_hot_ns:
                return runner
            runner = neighbour(runner, LATER)
        index = next_bit(domain.crowded, domain.words, index + 1 if index + 1 < domain.size else 0)
        if index == start:
            return cython.NULL


def core_to_relieve_on(core: Core) -> Core:
    """For a crowded core at the end of a slice: now and then, a core with two threads fewer. Or NULL."""
    domain = core.domain
    if fraction(next_key(domain.machine.noise)) >= domain.machine.tunables.balance_chance:
        return cython.NULL
    lightest = core
    for index in range(domain.size):
        other = domain.cores + index
        if not other.current:
            return other
        if other.waiting < lightest.waiting:
            lightest = other
    return lightest if lightest.waiting + 2 <= core.waiting else cython.NULL


def wake_delay_ns(core: Core) -> int:
    """A hypervisor polls for a while before it halts an idle core, and adapts that window as KVM does."""
    machine, tunables, now_ns = core.machine, core.tunables, core.clock.now_ns
    idle_ns = now_ns - core.idle_since_ns
    delay_ns = tunables.wake_fast_ns
    if idle_ns > core.halt_poll_ns:
        delay_ns = _slow_wake_ns(tunables, idle_ns)
        if idle_ns > tunables.halt_poll_max_ns:
            core.halt_poll_ns //= 2
        else:
            core.halt_poll_ns = min(
                max(2 * core.halt_poll_ns, tunables.halt_poll_min_ns), tunables.halt_poll_max_ns
            )
    if tunables.stall_gap_ns and now_ns >= machine.next_stall_ns:
        delay_ns += draw(tunables.stall, next_key(machine.noise)) if machine.next_stall_ns else 0
        gap_ns = tunables.stall_gap_ns * standard_exponential(next_key(machine.noise))
        machine.next_stall_ns = now_ns + 1 + cython.cast(cython.longlong, gap_ns)
    return delay_ns


def _slow_wake_ns(tunables: Tunables, idle_ns: int) -> int:
    if not tunables.wake_points:
        return tunables.wake_fast_ns
    if idle_ns <= tunables.wake_idle_ns[0]:
        return tunables.wake_slow_ns[0]
    for above in range(1, tunables.wake_points):
        if idle_ns < tunables.wake_idle_ns[above]:
            from_ns, to_ns = tunables.wake_idle_ns[above - 1], tunables.wake_idle_ns[above]
            low_ns, high_ns = tunables.wake_slow_ns[above - 1], tunables.wake_slow_ns[above]
            share = cython.cast(cython.double, idle_ns - from_ns) / (to_ns - from_ns)
            return low_ns + cython.cast(cython.longlong, share * (high_ns - low_ns))
    return tunables.wake_slow_ns[tunables.wake_points - 1]
