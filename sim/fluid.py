"""The scheduler at a time slice of 0: n runnable threads on c cores each advance at min(1, c / n).

This is exact processor sharing. Virtual time is the progress that any runnable thread has made, so the
order in which shared bursts end is fixed when they begin. While there are cores enough, a burst's end is
simply an alarm on the clock; it moves to virtual time if the cores run short.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.math import ceil
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.sim.clock import call_at, clear_alarm, set_alarm
from cython.cimports.tailtwin.sim.hardware import ON_CORE, Domain, Runner
from cython.cimports.tailtwin.sim.timeline import cancel, first, pop, push


def share(runner: Runner, burst_ns: int) -> int:
    domain = runner.domain
    catch_up(domain)
    domain.runnable += 1
    runner.state, runner.shared = ON_CORE, False
    runner.previous, runner.next = domain.unshared, domain.unshared.next
    runner.next.previous = domain.unshared.next = runner
    call_at(domain.clock, runner.alarm, domain.updated_ns + burst_ns, _on_lone_burst_end, runner)
    return 0 if domain.runnable <= domain.size else _share_all(domain)


def _share_all(domain: Domain) -> int:
    while domain.unshared.next != domain.unshared:
        _slow_down(domain.unshared.next)
    return _set_alarm(domain)


def end_early(runner: Runner) -> int:
    domain = runner.domain
    if not runner.shared:
        return set_alarm(domain.clock, runner.alarm, domain.clock.now_ns)
    catch_up(domain)
    cancel(domain.bursts, runner.alarm)
    runner.alarm.time_ns = domain.virtual_ns
    push(domain.bursts, runner.alarm)
    return _set_alarm(domain)


def catch_up(domain: Domain) -> None:
    elapsed_ns = domain.clock.now_ns - domain.updated_ns
    domain.updated_ns = domain.clock.now_ns
    if domain.runnable <= domain.size:
        domain.busy_ns += cython.cast(cython.double, elapsed_ns) * domain.runnable
        domain.virtual_ns += elapsed_ns
    else:
        busy_ns = cython.cast(cython.double, elapsed_ns) * domain.size
        domain.busy_ns += busy_ns
        domain.virtual_ns += cython.cast(cython.longlong, busy_ns / domain.runnable + 0.5)


def on_shared_burst_end(target: object) -> int:
    domain = cython.cast(cython.pointer[Domain], target)
    catch_up(domain)
    domain.runnable -= 1
    alarm = first(domain.bursts)
    pop(domain.bursts, alarm)
    cython.cast(cython.pointer[Runner], alarm.target).on_burst_end(alarm.target)
    return _set_alarm(domain)


def _on_lone_burst_end(target: object) -> int:
    runner = cython.cast(cython.pointer[Runner], target)
    domain = runner.domain
    _unlink(runner)
    catch_up(domain)
    domain.runnable -= 1
    return runner.on_burst_end(runner)


def _slow_down(runner: Runner) -> int:
    domain = runner.domain
    _unlink(runner)
    clear_alarm(domain.clock, runner.alarm)
    runner.alarm.time_ns += domain.virtual_ns - domain.updated_ns
    runner.shared = True
    return push(domain.bursts, runner.alarm)


def _unlink(runner: Runner) -> None:
    runner.next.previous, runner.previous.next = runner.previous, runner.next


def _set_alarm(domain: Domain) -> int:
    earliest = first(domain.bursts)
    left_ns = max(0, earliest.time_ns - domain.virtual_ns) if earliest else NEVER
    if domain.runnable > domain.size:
        stretched_ns = ceil(cython.cast(cython.double, left_ns) * domain.runnable / domain.size)
        left_ns = cython.cast(cython.longlong, min(stretched_ns, NEVER))
    return set_alarm(domain.clock, domain.alarm, NEVER if left_ns >= NEVER else domain.clock.now_ns + left_ns)
