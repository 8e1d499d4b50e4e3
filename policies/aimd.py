from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.averages import Window
from cython.cimports.tailtwin.policies.windowed import Windowed

from tailtwin.policies.parameters import within

SMOOTHING = cython.declare(cython.double, 0.2)
# Each window lets the best time rise this much, so that a function that has become slower is relearned.
FORGETTING = cython.declare(cython.double, 1.001)


@cython.cclass
class Aimd(Windowed):
    """Additive increase, multiplicative decrease.

    The limit rises by one each window. It is multiplied by `backoff` instead if a running call timed out,
    or if calls have lately run `tolerance` times as long as at their best.
    """

    backoff: cython.double
    tolerance: cython.double

    def __init__(
        self, initial: float = 20, window: float = 50, backoff: float = 0.9, tolerance: float = 2
    ) -> None:
        super().__init__(initial, window)
        self.backoff = within("backoff", backoff, 0, 1)
        self.tolerance = within("tolerance", tolerance, 1, 1_000_000)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _next_limit(self, window: cython.pointer[Window], mean_ns: cython.double) -> cython.double:
        if not window.usual_ns:
            window.usual_ns = window.smoothed_ns = mean_ns
        window.smoothed_ns += SMOOTHING * (mean_ns - window.smoothed_ns)
        window.usual_ns = min(window.usual_ns * FORGETTING, window.smoothed_ns)
        if window.timed_out or window.smoothed_ns > self.tolerance * window.usual_ns:
            return window.limit * self.backoff
        return window.limit + 1
