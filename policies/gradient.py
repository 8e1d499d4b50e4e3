from __future__ import annotations

import cython
from cython.cimports.libc.math import sqrt
from cython.cimports.tailtwin.policies.averages import Window
from cython.cimports.tailtwin.policies.windowed import Windowed

from tailtwin.policies.parameters import within

LONG_RUN_WEIGHT = cython.declare(cython.double, 0.005)


@cython.cclass
class Gradient(Windowed):
    """Scales the limit by how the latest running time compares with the long-run one.

        gradient = tolerance x long run / latest, held between 0.5 and 1
        limit    moves by `smoothing` toward gradient x limit + sqrt(limit)

    The square root probes for room. In a long overload the long-run time creeps up, and the limit with it.
    """

    tolerance: cython.double
    smoothing: cython.double

    def __init__(
        self, initial: float = 20, window: float = 50, tolerance: float = 1.5, smoothing: float = 0.2
    ) -> None:
        super().__init__(initial, window)
        self.tolerance = within("tolerance", tolerance, 1, 1_000_000)
        self.smoothing = within("smoothing", smoothing, 0, 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _next_limit(self, window: cython.pointer[Window], mean_ns: cython.double) -> cython.double:
        window.usual_ns += (LONG_RUN_WEIGHT if window.usual_ns else 1) * (mean_ns - window.usual_ns)
        gradient = max(0.5, min(1.0, self.tolerance * window.usual_ns / mean_ns))
        return window.limit + self.smoothing * ((gradient - 1) * window.limit + sqrt(window.limit))
