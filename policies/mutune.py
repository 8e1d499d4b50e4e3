from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.arrival_ring import MAX_RING_ENTRIES, ArrivalRing, note_arrival
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, Hook
from cython.cimports.tailtwin.policies.records import CallRecord
from cython.cimports.tailtwin.policies.trained import Trained

from tailtwin.model.errors import InputError
from tailtwin.policies.parameters import within


@cython.cclass
class Mutune(Trained):
    """Estimates the load at every arrival, from the last `ring` of them, and takes the table's best there."""

    arrivals: ArrivalRing

    def __init__(self, table: Any = None, asynchronous: Any = None, ring: Any = 5) -> None:
        super().__init__(table, asynchronous)
        if within("ring", ring, 2, MAX_RING_ENTRIES) % 1:
            raise InputError(f"ring must be a whole number, not {ring}")
        self.arrivals.size = int(ring)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _hear(self, hook: Hook, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.void:
        if hook == ON_ARRIVAL:
            self._follow(note_arrival(cython.address(self.arrivals), now_ns))
