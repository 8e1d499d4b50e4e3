"""Builds machines from a platform."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.tailtwin.model.bits import locate_bit, put_bit
from cython.cimports.tailtwin.model.draws import derive
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.model.sampler import fill_sampler
from cython.cimports.tailtwin.sim.clock import Clock
from cython.cimports.tailtwin.sim.cores import on_alarm
from cython.cimports.tailtwin.sim.fluid import catch_up, on_shared_burst_end
from cython.cimports.tailtwin.sim.hardware import ASLEEP, Core, Domain, Machine, Runner, Tunables
from cython.cimports.tailtwin.sim.timeline import Callback, open_timeline

from tailtwin.model.distributions import times
from tailtwin.model.platform import Platform
from tailtwin.model.runtime import MAX_CORES
from tailtwin.model.units import MAX_NS, SECOND, nanoseconds


def fill_tunables(tunables: Tunables, arena: Arena, platform: Platform) -> int:
    tunables.slice_ns = nanoseconds(platform.slice)
    tunables.tick_ns = nanoseconds(platform.tick)
    tunables.context_switch_ns = nanoseconds(platform.context_switch)
    tunables.block_ns = nanoseconds(platform.block)
    tunables.migration_ns = nanoseconds(platform.migration)
    tunables.cache_hot_ns = nanoseconds(platform.cache_hot)
    tunables.speeds = [1, platform.hyperthread_speed]
    tunables.stretches = [1, 1 / platform.hyperthread_speed]
    tunables.search_shrinks = platform.linux_version >= (6, 0)
    tunables.wakes_in_place = platform.linux_version >= (6, 12)
    tunables.idle_search = platform.idle_search or MAX_CORES
    tunables.pull_chance = platform.pull_chance
    tunables.balance_chance = max(tunables.slice_ns, tunables.tick_ns) / max(
        1, nanoseconds(platform.balance_interval)
    )
    tunables.poll_ns = nanoseconds(platform.poll)
    tunables.wake_local_ns = nanoseconds(platform.wake_local)
    tunables.wake_send_ns = nanoseconds(platform.wake_send)
    tunables.wake_interrupt_ns = nanoseconds(platform.wake_interrupt)
    tunables.wake_fast_ns = nanoseconds(platform.wake_fast)
    for idle_ns, delay_ns in sorted([tuple(map(nanoseconds, point)) for point in platform.wake_slow]):
        tunables.wake_idle_ns[tunables.wake_points] = idle_ns
        tunables.wake_slow_ns[tunables.wake_points] = delay_ns
        tunables.wake_points += 1
    tunables.halt_poll_min_ns = nanoseconds(platform.halt_poll_min)
    tunables.halt_poll_max_ns = nanoseconds(platform.halt_poll_max)
    tunables.interrupt_gap_ns = _gap_ns(platform.interrupts_per_second)
    fill_sampler(tunables.interrupt, arena, times(platform.interrupt), 1)
    tunables.stall_gap_ns = _gap_ns(platform.stalls_per_second)
    return fill_sampler(tunables.stall, arena, times(platform.stall), 1)


def _gap_ns(per_second: float) -> float:
    return min(SECOND / per_second, MAX_NS) if per_second else 0


def new_machine(
    arena: Arena, clock: Clock, tunables: Tunables, key: int, domain_sizes: list[int], hyperthreads: bool
) -> Domain:
    """Returns its domains, which take its cores in turn. With hyperthreads, each two cores are siblings."""
    machine = cython.cast(cython.pointer[Machine], arena.take(cython.sizeof(Machine)))
    machine.tunables = tunables
    machine.noise.key = key
    domains = cython.cast(cython.pointer[Domain], arena.take(len(domain_sizes) * cython.sizeof(Domain)))
    count = cython.cast(cython.int, sum(domain_sizes))
    cores = cython.cast(cython.pointer[Core], arena.take(count * cython.sizeof(Core)))
    machine.cores = first_core = cores
    for index in range(len(domain_sizes)):
        domain = domains + index
        domain.machine, domain.clock, domain.size, domain.cores = (
            machine,
            clock,
            domain_sizes[index],
            first_core,
        )
        first_core += domain.size
        _open_domain(domain, arena)
    for index in range(0, count - 1 if hyperthreads else 0, 2):
        cores[index].sibling, cores[index + 1].sibling = cores + index + 1, cores + index
    return domains


def _open_domain(domain: Domain, arena: Arena) -> int:
    domain.fluid = domain.machine.tunables.slice_ns == 0
    domain.alarm.callback, domain.alarm.target = on_shared_burst_end, domain
    open_timeline(domain.bursts, cython.cast(cython.p_void, arena))
    domain.unshared.next = domain.unshared.previous = domain.unshared
    domain.search_width = domain.size
    domain.words = (domain.size + 63) // 64
    domain.idle = cython.cast(
        cython.pointer[uint64_t], arena.take(3 * domain.words * cython.sizeof(uint64_t))
    )
    domain.wholly_idle = domain.idle + domain.words
    domain.crowded = domain.wholly_idle + domain.words
    for index in range(domain.size):
        core = domain.cores + index
        core.domain, core.index, core.speed, core.stretch = domain, index, 1, 1
        core.machine, core.tunables, core.clock = domain.machine, domain.machine.tunables, domain.clock
        core.alarm.callback, core.alarm.target = on_alarm, core
        locate_bit(core.idle, domain.idle, index)
        locate_bit(core.wholly_idle, domain.wholly_idle, index)
        locate_bit(core.crowded, domain.crowded, index)
        put_bit(core.idle, True)
        put_bit(core.wholly_idle, True)
    return 0


def place(runner: Runner, domain: Domain, on_burst_end: Callback) -> None:
    """Set up a new thread. New threads start out spread over their domain."""
    runner.on_burst_end = on_burst_end
    runner.domain = domain
    runner.state = ASLEEP
    runner.core = domain.cores + domain.threads_made % domain.size
    runner.priority = derive(0, domain.threads_made)
    domain.threads_made += 1


def busy_ns(domain: Domain) -> float:
    """The CPU time used so far."""
    if domain.fluid:
        catch_up(domain)
        return domain.busy_ns
    total_ns = domain.busy_ns
    for index in range(domain.size):
        if domain.cores[index].current:
            total_ns += max(0, domain.clock.now_ns - domain.cores[index].charged_ns)
    return total_ns
