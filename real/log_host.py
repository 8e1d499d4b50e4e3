"""The live `logbook.host.Host`. It does its asyncio loop's waiting, and serves the workers meanwhile."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import count
from time import monotonic_ns
from typing import Any

from tailtwin.model.units import SECOND
from tailtwin.real.log_lines import Switchboard
from tailtwin.real.loop import WorkerLoop


class LiveHost:
    """What a role raises ends the loop, and so the process: it must not go on in an unplanned state."""

    name: str
    receive: Callable[[str, Any], None]
    send_afar: Callable[[str, Any], None]

    def __init__(self, waiting: str, spin: str | float) -> None:
        self._soon: deque[Callable[[], object]] = deque()
        self._timers: list[tuple[float, int, Callable[[], object]]] = [(math.inf, 0, object)]
        self._order = count(1)
        self._is_interrupted = False
        self.soon = self._soon.append
        self.loop = WorkerLoop(self._serve, self._interrupt)
        self.switchboard = Switchboard(waiting, spin, self.loop.epoll_fd)

    @property
    def now_ns(self) -> int:
        return monotonic_ns()

    def send(self, to: str, message: Any) -> None:
        if to == self.name:
            self.soon(partial(self.receive, to, message))
        else:
            self.send_afar(to, message)

    def at(self, time_ns: int, callback: Callable[[], object]) -> None:
        heappush(self._timers, (time_ns, next(self._order), callback))

    def _interrupt(self) -> None:
        self._is_interrupted = True

    def _serve(self, timeout_s: float | None) -> None:
        soon, timers = self._soon, self._timers
        until_ns = math.inf if timeout_s is None else monotonic_ns() + round(timeout_s * SECOND)
        self._is_interrupted = False
        while True:
            is_signalled = self.switchboard.wait(0 if soon else min(until_ns, timers[0][0]))
            now_ns = monotonic_ns()
            while timers[0][0] <= now_ns:
                soon.append(heappop(timers)[2])
            while soon:
                soon.popleft()()
            if is_signalled or self._is_interrupted or now_ns >= until_ns:
                return
