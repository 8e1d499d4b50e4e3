"""SimPy's environment, with the compiled queue merged into it."""

from heapq import heappush
from typing import Any

import simpy
from simpy.core import SimTime
from simpy.events import NORMAL, Event, EventPriority

from tailtwin.sim.kernel import Kernel

_END_OF_TIME_NS = 2**62


class Environment(simpy.Environment):
    """A `simpy.Environment` whose clock counts whole nanoseconds; delays are rounded to them.

    The events of both queues run in one order: by time, then priority, then the order of scheduling.
    """

    def __init__(self) -> None:
        self.kernel = Kernel()
        self._running = False
        super().__init__()

    @property
    def _now(self) -> int:
        return self.kernel.now_ns

    @_now.setter
    def _now(self, now_ns: int) -> None:
        self.kernel.now_ns = now_ns

    @property
    def now(self) -> int:
        return self.kernel.now_ns

    def schedule(self, event: Event, priority: EventPriority = NORMAL, delay: SimTime = 0) -> None:
        if not delay >= 0:
            raise ValueError(f"the delay must be 0 or more, not {delay}")
        time_ns = min(self.now + round(min(delay, _END_OF_TIME_NS)), _END_OF_TIME_NS)
        heappush(self._queue, (time_ns, priority, self.kernel.next_order(), event))
        self._show_horizon()

    def peek(self) -> SimTime:
        compiled_ns = self.kernel.peek()
        return super().peek() if compiled_ns is None else min(compiled_ns, super().peek())

    def step(self) -> None:
        """Process the next event of either queue."""
        self._show_horizon()
        # `run` looks at nothing between two steps, so it lets the kernel take all that it can.
        if not self.kernel.run(just_one=not self._running):
            super().step()

    def run(self, until: SimTime | Event | None = None) -> Any:
        self._running = True
        try:
            return super().run(until)
        finally:
            self._running = False

    def _show_horizon(self) -> None:
        if self._queue:
            time_ns, priority, order, _ = self._queue[0]
            self.kernel.set_horizon(int(time_ns), priority, order)
        else:
            self.kernel.clear_horizon()
