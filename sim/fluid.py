"""The scheduler at a time slice of 0: n runnable threads on c cores each advance at min(1, c / n).

This is exact processor sharing. Virtual time is the progress that any runnable thread has made, so the
order in which bursts end is fixed when they begin.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.math import ceil
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.sim.hardware import ON_CORE, Domain, Runner
from cython.cimports.tailtwin.sim.kernel import set_alarm
from cython.cimports.tailtwin.sim.timeline import NO_SLOT, first, move, pop, push, time_of


def share(runner: Runner, burst_ns: int) -> int:
    domain = runner.domain
    catch_up(domain)
    domain.runnable += 1
    runner.state = ON_CORE
    runner.slot = push(domain.bursts, domain.virtual_ns + burst_ns, runner.on_burst_end, runner)
    return 0 if domain.ending_burst else _set_alarm(domain)


def end_early(runner: Runner) -> int:
    catch_up(runner.domain)
    move(runner.domain.bursts, runner.slot, runner.domain.virtual_ns)
    return _set_alarm(runner.domain)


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


def _set_alarm(domain: Domain) -> int:
    left_ns = max(0, time_of(first(domain.bursts)) - domain.virtual_ns)
    if domain.runnable > domain.size:
        stretched_ns = ceil(cython.cast(cython.double, left_ns) * domain.runnable / domain.size)
        left_ns = cython.cast(cython.longlong, min(stretched_ns, NEVER))
    end_ns = NEVER if left_ns >= NEVER else domain.clock.now_ns + left_ns
    domain.slot = set_alarm(domain.clock, domain.slot, end_ns, _on_alarm, domain)
    return 0


def _on_alarm(target: object) -> int:
    domain = cython.cast(cython.pointer[Domain], target)
    domain.slot = NO_SLOT
    catch_up(domain)
    domain.runnable -= 1
    burst = pop(domain.bursts, first(domain.bursts))
    domain.ending_burst = True
    burst.callback(burst.target)
    domain.ending_burst = False
    return _set_alarm(domain)
