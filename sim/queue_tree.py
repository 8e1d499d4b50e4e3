"""The order of a run queue: a treap by virtual deadline, equal ones in order of arrival.

As in Linux, each thread knows the least virtual time beneath it, which leads straight to an eligible one.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.sim.hardware import Core, Runner
from cython.cimports.tailtwin.sim.queue_tree import EARLIER, LATER


def link(core: Core, runner: Runner) -> None:
    runner.parent = runner.children[EARLIER] = runner.children[LATER] = cython.NULL
    runner.least_virtual_ns = runner.virtual_ns
    below, side = core.queue, cython.cast(cython.int, EARLIER)
    while below:
        below.least_virtual_ns = min(below.least_virtual_ns, runner.virtual_ns)
        side = LATER if runner.virtual_deadline_ns >= below.virtual_deadline_ns else EARLIER
        runner.parent, below = below, below.children[side]
    if runner.parent:
        runner.parent.children[side] = runner
    else:
        core.queue = runner
    while runner.parent and runner.priority > runner.parent.priority:
        _lift(core, runner)


def unlink(core: Core, runner: Runner) -> None:
    children = runner.children
    while children[EARLIER] and children[LATER]:
        _lift(core, children[LATER if children[LATER].priority > children[EARLIER].priority else EARLIER])
    _replace(core, runner, children[EARLIER] or children[LATER])
    above = runner.parent
    while above and above.least_virtual_ns == runner.virtual_ns:
        _refresh(above)
        above = above.parent


def _lift(core: Core, runner: Runner) -> None:
    """Rotate a thread into its parent's place."""
    parent = runner.parent
    side = cython.cast(cython.int, parent.children[LATER] == runner)
    inner = parent.children[side] = runner.children[1 - side]
    if inner:
        inner.parent = parent
    _replace(core, parent, runner)
    runner.children[1 - side], parent.parent = parent, runner
    runner.least_virtual_ns = parent.least_virtual_ns
    _refresh(parent)


def _replace(core: Core, old: Runner, new: Runner) -> None:
    parent = old.parent
    if parent:
        parent.children[LATER if parent.children[LATER] == old else EARLIER] = new
    else:
        core.queue = new
    if new:
        new.parent = parent


def _refresh(runner: Runner) -> None:
    runner.least_virtual_ns = runner.virtual_ns
    for side in range(2):
        if runner.children[side]:
            runner.least_virtual_ns = min(runner.least_virtual_ns, runner.children[side].least_virtual_ns)
