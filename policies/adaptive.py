from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, ON_COMPLETE, Hook, bit
from cython.cimports.tailtwin.policies.records import CallRecord
from cython.cimports.tailtwin.policies.staffing import RECEIVER, RESPONDER, WORKER
from cython.cimports.tailtwin.policies.threading import Threading

from tailtwin.policies.parameters import flag
from tailtwin.policies.thread_models import MAX_POOL_THREADS

WINDOW = cython.declare(cython.int, 128)  # arrivals; the most seen in one or two of these is about a p99
CALM = cython.declare(cython.int, 8)  # arrivals in a row that find nothing in hand: a crowd has gone
MOST_POLLERS = cython.declare(cython.int, 3)
MOST_IN_LINE = cython.declare(cython.int, 6)
MOST_THREADS = cython.declare(cython.int, MAX_POOL_THREADS)


@cython.cclass
class Adaptive(Threading):
    """Needs no training. It goes by the most calls that it has lately had in hand at once.

    While calls mostly come alone, wake-ups are long and nobody contends, so that many threads poll in line.
    Once they overlap, cores are warm and pollers only get in the way, so the threads block. A crowd is
    dispatched, since one network thread then reads faster than many that hand the socket round.
    """

    asynchronous: cython.bint
    peak: cython.int  # of this window
    last_peak: cython.int
    arrivals: cython.int
    overlaps: cython.int
    mostly_overlap: cython.bint  # in the last window
    alone_in_a_row: cython.int
    straight_after_ns: int64_t  # a call that is read by then had been waiting for an in-line thread

    def __init__(self, asynchronous: Any = False) -> None:
        self.asynchronous = flag("asynchronous", asynchronous)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _prepare(self) -> cython.int:
        self.listening |= bit(ON_ARRIVAL) | bit(ON_COMPLETE)
        self._staff(1)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _hear(self, hook: Hook, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.void:
        if hook == ON_COMPLETE:
            self.straight_after_ns = now_ns + max(0, now_ns - call.started_ns) // 4
        if hook != ON_ARRIVAL:
            return
        in_hand = self._calls_in_hand() + 1
        in_line = bool(not (self.chosen.dispatches or self.asynchronous))
        if in_line and in_hand >= self.chosen.threads[RECEIVER] and now_ns < self.straight_after_ns:
            in_hand += 1
        self.alone_in_a_row = self.alone_in_a_row + 1 if in_hand == 1 else 0
        self.peak = max(self.peak, in_hand)
        self.arrivals += 1
        self.overlaps += in_hand > 1
        if self.alone_in_a_row >= CALM and max(self.peak, self.last_peak) > MOST_IN_LINE:
            self.peak, self.arrivals, self.overlaps = 1, WINDOW, 0
        if self.arrivals == WINDOW:
            self.last_peak, self.mostly_overlap = self.peak, 2 * self.overlaps > WINDOW
            self.peak = self.arrivals = self.overlaps = 0
        self._staff(max(self.peak, self.last_peak))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _staff(self, peak: cython.int) -> cython.void:
        chosen, cores = self.chosen, self.view.cores
        pollers = 2 * peak if self.asynchronous else peak
        chosen.asynchronous, chosen.dispatches = self.asynchronous, peak > MOST_IN_LINE
        chosen.polls = pollers <= min(MOST_POLLERS, cores // 2) and not self.mostly_overlap
        threads = peak
        if not chosen.polls:
            threads = 2
            while threads < min(peak + 1, MOST_THREADS):  # Doubling keeps the switches few.
                threads *= 2
        if self.asynchronous:
            threads = min(threads, cores)
        chosen.threads[RECEIVER] = 1 if chosen.dispatches else threads
        chosen.threads[WORKER] = threads if chosen.dispatches else 0
        chosen.threads[RESPONDER] = threads if self.asynchronous else 0
