"""One core's run queue, by Linux's EEVDF rules for threads of equal weight.

A thread's lag is how far its virtual time is behind the mean. It is eligible if its lag is not negative,
and the eligible thread with the earliest virtual deadline runs. Lag is kept across sleep.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.bits import put_bit
from cython.cimports.tailtwin.sim.hardware import ASLEEP, DELAYED, Core, Runner
from cython.cimports.tailtwin.sim.queue_tree import EARLIER, LATER, link, unlink


def is_eligible(core: Core, runner: Runner) -> bool:
    return _is_within_mean(core, runner.virtual_ns)


def _is_within_mean(core: Core, virtual_ns: int) -> bool:
    return virtual_ns * core.members <= core.virtual_sum_ns


def join(core: Core, runner: Runner) -> None:
    """Make a thread a member, placed so that it has its old lag once it counts in the mean itself."""
    if core.members:
        runner.virtual_ns = (core.virtual_sum_ns - runner.lag_ns * (core.members + 1)) // core.members
    else:
        runner.virtual_ns = core.virtual_sum_ns = 0
    runner.virtual_deadline_ns = runner.virtual_ns + core.tunables.slice_ns
    if runner.core != core:
        runner.core = core
        runner.remaining_ns += core.tunables.migration_ns
    core.members += 1
    core.virtual_sum_ns += runner.virtual_ns


def leave(core: Core, runner: Runner) -> None:
    if core.members == 1:
        runner.lag_ns = 0
    else:
        tunables = core.tunables
        most_ns = max(2 * tunables.slice_ns, tunables.tick_ns)
        lag_ns = max(-most_ns, min(core.virtual_sum_ns // core.members - runner.virtual_ns, most_ns))
        # A sleeper may pay off a debt by staying in the queue, but earns no credit there.
        runner.lag_ns = min(lag_ns, 0) if runner.state == DELAYED else lag_ns
    runner.state = ASLEEP
    core.members -= 1
    core.virtual_sum_ns -= runner.virtual_ns


def insert(core: Core, runner: Runner) -> None:
    """Queue a member, WAITING or DELAYED."""
    link(core, runner)
    _count_waiting(core, runner.state != DELAYED)


def remove(core: Core, runner: Runner) -> None:
    unlink(core, runner)
    _count_waiting(core, -(runner.state != DELAYED))


def _count_waiting(core: Core, more: int) -> None:
    core.waiting += more
    core.domain.waiting += more
    put_bit(core.crowded, core.waiting > 0)


def take_next(core: Core) -> Runner:
    """The thread to run on a core that has no current one, or NULL. Sleepers that are reached drop out."""
    while core.queue:
        runner = _first_eligible(core)
        remove(core, runner)
        if runner.state != DELAYED:
            return runner
        leave(core, runner)
    return cython.NULL


def preempts(core: Core, wakee: Runner) -> bool:
    if not is_eligible(core, wakee):
        return False
    if core.current.virtual_ns >= core.current.virtual_deadline_ns:
        return True
    return not is_eligible(core, core.current) and _first_eligible(core) == wakee


def _first_eligible(core: Core) -> Runner:
    runner = core.queue
    while True:
        earlier = runner.children[EARLIER]
        if earlier and _is_within_mean(core, earlier.least_virtual_ns):
            runner = earlier
        elif is_eligible(core, runner):
            return runner
        else:
            runner = runner.children[LATER]
