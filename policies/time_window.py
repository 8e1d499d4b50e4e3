"""Two of muTune's rivals, which count arrivals in fixed windows of time."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, Hook
from cython.cimports.tailtwin.policies.records import CallRecord
from cython.cimports.tailtwin.policies.staffing import Staffing
from cython.cimports.tailtwin.policies.trained import Trained

from tailtwin.model.errors import InputError
from tailtwin.model.units import nanoseconds


@cython.cclass
class TimeWindow(Trained):
    """muTune with Abdelzaher's detector: the load is that of the last whole `window`."""

    window_ns: int64_t
    ends_ns: int64_t
    arrivals: int64_t

    def __init__(self, table: Any = None, asynchronous: Any = None, window: Any = "5ms") -> None:
        super().__init__(table, asynchronous)
        self.window_ns = nanoseconds(window)
        if not self.window_ns:
            raise InputError("window must be above 0")

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _hear(self, hook: Hook, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.void:
        if hook == ON_ARRIVAL:
            self._choose(now_ns)
            self.arrivals += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _choose(self, now_ns: int64_t) -> cython.pointer[Staffing]:
        if now_ns >= self.ends_ns:
            self._follow(
                1e9 * self.arrivals / self.window_ns if now_ns < self.ends_ns + self.window_ns else 0
            )
            self.ends_ns, self.arrivals = now_ns - now_ns % self.window_ns + self.window_ns, 0
        return self.chosen


class FewToMany(TimeWindow):
    """Haque's few-to-many parallelism, as the paper applies it: always SDB or ADB, sized by the load."""

    rest_of_model = "DB"
