"""When the requests of an open load are due.

Each gap is drawn in units of the mean gap, and the rate turns it into time. So a change of rate
stretches the same arrivals, and takes effect at once.
"""

from __future__ import annotations

from array import array
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.model.draws import FOR_ARRIVALS, NEVER, derive, root_key
from cython.cimports.tailtwin.model.sampler import standard_exponential

from tailtwin.model.load import TAPED_ARRIVALS, Load


class Arrivals:
    def __init__(self, load: Load, seed: int, tape: Any = None) -> None:
        self.key = root_key(seed, FOR_ARRIVALS)
        self.even = load.arrivals == "constant" or load.even
        self.is_recorded = load.arrivals == "recorded" or load.is_one_replay
        recorded_ns = (
            tape.arrivals_ns(load.speed or 1).tobytes() if load.is_one_replay else load.recorded_ns()
        )
        self.recording = array("q", recorded_ns)
        self.recording.append(NEVER)
        address = cython.cast(cython.size_t, self.recording.buffer_info()[0])
        self.recorded_ns = cython.cast(cython.pointer[int64_t], address)
        self.load, self.connections = load, load.connections or 0
        follows_tape = load.arrivals in TAPED_ARRIVALS and not load.is_one_replay
        self.pacing = array("d", tape.gaps().tobytes() if follows_tape else [1] * self.connections)
        self.turns = len(self.pacing)
        # Each seed comes in on the traced arrivals at a place of its own.
        self.first_turn = self.key % self.turns if load.arrivals == "traced" else 0
        address = cython.cast(cython.size_t, self.pacing.buffer_info()[0])
        self.paced_gaps = cython.cast(cython.p_double, address)
        self.gap_ns = self.due_ns = self.gaps_owed = 0.0
        self.next_ns = NEVER
        self.number, self.coming_gaps = -1, standard_exponential(derive(self.key, 0))
        self.advance()

    def advance(self) -> None:
        """Move on to the next request."""
        self.number += 1
        if self.is_recorded:
            self.next_ns = self.recorded_ns[self.number]
        elif self.turns:
            turn = (self.first_turn + self.number) % self.turns
            self._place(self.due_ns, self.paced_gaps[turn] if self.number else 0)
        elif self.even:
            self._place(self.due_ns, 1 if self.number else 0)
        else:
            self._place(self.due_ns, self.coming_gaps)
            self.coming_gaps = standard_exponential(derive(self.key, self.number + 1))

    def set_rate(self, now_ns: int, rate_rps: float) -> None:
        gaps = max(0.0, self.due_ns - now_ns) / self.gap_ns if self.gap_ns else self.gaps_owed
        self.gap_ns = 1e9 / rate_rps if rate_rps > 1e-12 else 0
        self._place(now_ns, gaps)
        if self.connections:
            for turn, gap in enumerate(self.load.paced_gaps(rate_rps)):
                self.paced_gaps[turn] = gap

    def _place(self, from_ns: float, gaps: float) -> None:
        self.gaps_owed = gaps
        self.due_ns = from_ns + gaps * self.gap_ns
        on_the_clock = bool(self.gap_ns and self.due_ns < NEVER)
        self.next_ns = cython.cast(cython.longlong, self.due_ns + 0.5) if on_the_clock else NEVER
