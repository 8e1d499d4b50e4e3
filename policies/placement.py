"""Which core runs a call, and whether a request is fused onto one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cython
from cython.cimports.tailtwin.model.draws import NEVER, fraction, next_key
from cython.cimports.tailtwin.policies.core_table import CoreTable
from cython.cimports.tailtwin.policies.core_views import CoreView
from cython.cimports.tailtwin.policies.hooks import FUSE, LISTENERS, PLACE, STEAL, Hook, bit
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import NONE, CallRecord
from cython.cimports.tailtwin.policies.tasks import idle_at_ns, is_idle
from cython.cimports.tailtwin.policies.views import Call

from tailtwin.model.errors import InputError, inside, unknown

FUSIONS = ("never", "always", "adaptive")
ALWAYS = cython.declare(cython.char, 1)
ADAPTIVE = cython.declare(cython.char, 2)
# A fused request never beats its serial time, so only the others can tell that the load has fallen.
# They are let through while half the cores are idle; among fused ones they would be the whole tail.
UNFUSED_ONE_IN = cython.declare(cython.int, 32)


class Placement(Policy):
    """Each executor has its own. By default a call goes to the core that should be idle first.

    `fuse` is "never", "always", "adaptive" (when a workflow's latency passes its serial time), or the
    functions whose requests are fused.
    """

    table: CoreTable
    own: int
    steals: bool
    fusable: int

    def __init__(self, fuse: str | Sequence[str] = "never") -> None:
        names = isinstance(fuse, list | tuple) and all([isinstance(name, str) for name in fuse])  # noqa: C419
        if not names and fuse not in FUSIONS:
            raise InputError(f"fuse must be {', '.join(FUSIONS)} or a list of functions, not {fuse!r}")
        self.fusing = fuse

    @property
    def core(self) -> CoreView:
        """The core that this instance decides for."""
        return self.view.executors[self.own]

    def execution_ns(self, function: str) -> float:
        """The mean CPU time of a call, as all cores have learned it; 0 until one has ended."""
        return self.table.timings[cython.cast(cython.int, self.view.functions.index(function))].own_ns.value

    def serial_ns(self, function: str) -> float:
        """The same, with all the calls that it waits for."""
        return self.table.timings[
            cython.cast(cython.int, self.view.functions.index(function))
        ].serial_ns.value

    def place(self, call: Call, cores: Sequence[CoreView], now_ns: int) -> CoreView:
        """Return the one of `cores`, which are all of the node's, whose queue the call joins."""
        return self.view.executors[self._place(cython.cast(Call, call, typecheck=True).record, now_ns)]

    def steal(self, cores: Sequence[CoreView], now_ns: int) -> CoreView | None:
        """Asked when this core has nothing to do. Return a core to take the `next_call` of, or `None`."""
        victim = self._steal(now_ns)
        return None if victim == NONE else self.view.executors[victim]

    def fuse(self, call: Call, now_ns: int) -> bool:
        """Asked of a client's call. If true, all that it waits for runs on its core, ahead of the queue."""
        return self._fuse(cython.cast(Call, call, typecheck=True).record)

    def listeners(self, dispatchers: int, now_ns: int) -> int:
        """Asked as it is put in place: how many dispatcher cores, from the first, take connections."""
        return self._listeners()

    def seat(self) -> int:
        """Finish setting up a policy that has been given its `table` and attached."""
        self.steals |= bool(self.overridden & bit(STEAL))
        functions, fusing = self.view.functions, self.fusing or "never"
        self.fusion = cython.cast(cython.p_char, self.arena.take(len(functions)))
        if isinstance(fusing, str):
            for index in range(len(functions)):
                self.fusion[index] = FUSIONS.index(fusing)
            return 0
        for name in fusing:
            if name not in functions:
                with inside("policies.placement.fuse"):
                    raise unknown("function", name, functions)
            self.fusion[cython.cast(cython.int, functions.index(name))] = ALWAYS
        return 0

    def ask_listeners(self) -> int:
        most = self.table.dispatcher_count
        if self.overridden & bit(LISTENERS):
            answer = self.consult(LISTENERS, most, 0)
            if type(answer) is int and 1 <= answer <= most:
                return answer
            self.refuse(LISTENERS, answer, f"a whole number from 1 to {most}")
        return self._listeners()

    def _core_in_python(self, hook: Hook, call: CallRecord, now_ns: int) -> int:
        with cython.gil:
            cores = self.view.executors
            subject: Any = (self.view.snapshot(call), cores) if hook == PLACE else cores
            answer = self.consult(hook, subject, now_ns)
            if type(answer) is CoreView and cython.cast(CoreView, answer).table is self.table:
                return cython.cast(CoreView, answer).index
            if answer is not None or hook == PLACE:
                self.refuse(hook, answer, "one of the cores that it was given")
        return self._place(call, now_ns) if hook == PLACE else NONE

    def _fuse_in_python(self, call: CallRecord, now_ns: int) -> bool:
        with cython.gil:
            answer = self.consult(FUSE, self.view.snapshot(call), now_ns)
            if answer is None or isinstance(answer, int) or type(answer).__name__ in ("bool", "bool_"):
                return bool(answer)
            self.refuse(FUSE, answer, "true or false")
            return False

    def _fuse(self, call: CallRecord) -> bool:
        fusion, timings = self.fusion[call.origin.function], self.table.timings + call.origin.function
        if fusion != ADAPTIVE or timings.latency_ns.value <= timings.serial_ns.value:
            return fusion == ALWAYS
        idle = cython.declare(cython.int, 0)
        for core in range(self.table.core_count):
            idle += is_idle(self.table.cores + core)
        if 2 * idle < self.table.core_count:
            return True
        self.fusable += 1
        return self.fusable % UNFUSED_ONE_IN != 0

    def _length_ns(self, call: CallRecord) -> float:
        """For how long the call that is being placed will hold its core."""
        timings = self.table.timings + call.origin.function
        return timings.serial_ns.value if self.fused else timings.own_ns.value

    def _any_of(self, first: int, end: int) -> int:
        return first + cython.cast(cython.int, fraction(next_key(self.stream)) * (end - first))

    def _any_idle(self, first: int, end: int) -> int:
        """This core if it is among them and idle, as that saves a hop; or any that is idle; or NONE."""
        cores = self.table.cores
        if first <= self.own < end and is_idle(cores + self.own):
            return self.own
        core = self._any_of(first, end)
        for _ in range(end - first):
            if is_idle(cores + core):
                return core
            core = core + 1 if core + 1 < end else first
        return NONE

    def _earliest(self, first: int, end: int, now_ns: int) -> int:
        """The paper's rule: an idle core, or else the one that should be idle first."""
        best = self._any_idle(first, end)
        if best != NONE:
            return best
        best, best_ns = self.own, NEVER
        for index in range(first, end):
            core = self.table.cores + index
            # A nanosecond for each task spreads those of which nothing is known yet.
            at_ns = idle_at_ns(core, now_ns) + core.queued
            if at_ns < best_ns and not core.down:
                best, best_ns = index, at_ns
        return best

    def _can_spare(self, core: int) -> bool:
        """Whether it has a call that it is not just about to run."""
        record = self.table.cores + core
        return record.unpinned > 0 and record.busy + record.down + record.queued > 1

    def _place(self, call: CallRecord, now_ns: int) -> int:
        return self._earliest(0, self.table.core_count, now_ns)

    def _steal(self, now_ns: int) -> int:
        return NONE

    def _listeners(self) -> int:
        return self.table.dispatcher_count
