"""The frame of the policies that adjust a limit by feedback."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.policies.averages import Window
from cython.cimports.tailtwin.policies.concurrency import Concurrency
from cython.cimports.tailtwin.policies.hooks import ON_COMPLETE, Hook, bit
from cython.cimports.tailtwin.policies.records import FAILED, NO_LIMIT, TIMED_OUT, CallRecord

from tailtwin.policies.parameters import within


class Windowed(Concurrency):
    """Revises each pool's limit from the mean running time of its last `window` calls.

    One call's time says more about that call than about congestion. A failure may be quick for its own
    reasons, so it is no sample. A limit that was not half used is not raised: nothing has tested it.
    """

    def __init__(self, initial: float = 20, window: float = 50) -> None:
        self.initial = within("initial", initial, 1, NO_LIMIT)
        self.window_calls = int(within("window", window, 1, NO_LIMIT))

    def _prepare(self) -> int:
        self.listening |= bit(ON_COMPLETE)
        self.windows = cython.cast(cython.pointer[Window], self._state_per_pool(cython.sizeof(Window)))
        for pool in range(len(self.view.pool_names)):
            self.windows[pool].limit = min(self.initial, self._pool(pool).max_workers)
        return 0

    def _hear(self, hook: Hook, call: CallRecord, now_ns: int) -> None:
        if hook != ON_COMPLETE or call.started_ns == NEVER or call.outcome == FAILED:
            return
        window, pool = self.windows + call.pool, self._pool(call.pool)
        window.total_ns += now_ns - call.started_ns
        window.samples += 1
        window.most_running = max(window.most_running, pool.running + 1)
        window.timed_out |= call.outcome == TIMED_OUT
        if window.samples >= self.window_calls:
            limit = self._next_limit(window, max(1.0, window.total_ns / window.samples))
            if limit < window.limit or 2 * window.most_running >= window.limit:
                window.limit = max(1.0, min(limit, pool.max_workers))
            window.total_ns = window.samples = window.most_running = 0
            window.timed_out = False

    def _limit(self, pool: int, now_ns: int) -> int:
        return cython.cast(cython.int, self.windows[pool].limit)

    def _next_limit(self, window: Window, mean_ns: float) -> float:
        return window.limit
