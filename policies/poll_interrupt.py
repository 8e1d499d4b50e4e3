from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.staffing import RECEIVER, Staffing, fill_staffing
from cython.cimports.tailtwin.policies.threading import Threading

from tailtwin.policies.thread_models import sized


@cython.cclass
class PollInterrupt(Threading):
    """Langendoen's integration of polling and interrupts, as the paper applies it.

    A fixed pool of in-line threads polls, unless its active threads outnumber the cores. A thread that has a
    call counts as blocked, since it spends most of it waiting for leaves.
    """

    def __init__(self, network: Any = None) -> None:
        fill_staffing(self.chosen, sized("SIB", network=network))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _choose(self, now_ns: int64_t) -> cython.pointer[Staffing]:
        self.chosen.polls = (
            self.chosen.threads[cython.cast(cython.int, RECEIVER)] - self._calls_in_hand() <= self.view.cores
        )
        return self.chosen
