"""The frame of the threading policies that estimate the load, and look it up in a trained table."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, bit
from cython.cimports.tailtwin.policies.staffing import fill_staffing
from cython.cimports.tailtwin.policies.threading import Threading
from cython.cimports.tailtwin.policies.trained import Choice

from tailtwin.model.errors import InputError
from tailtwin.policies.latency_table import read_table
from tailtwin.policies.parameters import flag


class Trained(Threading):
    """It keeps to the synchronous or the asynchronous models: by default, the kind that heads its table."""

    rest_of_model = ""  # what every model that it may choose has after its first letter

    def __init__(self, table: Any = None, asynchronous: bool | None = None) -> None:
        self.table, self.asynchronous = None, asynchronous is not None and flag("asynchronous", asynchronous)
        if table is not None:
            self.table = read_table(table)
            if asynchronous is None:
                self.asynchronous = next(iter(self.table.p99_us)).strip().upper().startswith("A")
            self.best = self.table.choices(("A" if self.asynchronous else "S") + self.rest_of_model)

    def _prepare(self) -> int:
        if self.table is None:
            raise InputError("policies.threading: here it needs a table, which `tailtwin train` writes")
        self.listening |= bit(ON_ARRIVAL)
        self.choice_count, self.current = len(self.best), 0
        block = self.arena.take(self.choice_count * cython.sizeof(Choice))
        self.choices = cython.cast(cython.pointer[Choice], block)
        for index in range(self.choice_count):
            self.choices[index].from_rps = self.best[index][0]
            fill_staffing(self.choices[index].staffing, self.best[index][1])
        self._follow(0)
        return 0

    def _follow(self, rate_rps: float) -> None:
        while rate_rps < self.choices[self.current].from_rps:
            self.current -= 1
        while self.current + 1 < self.choice_count and rate_rps >= self.choices[self.current + 1].from_rps:
            self.current += 1
        self.chosen[0] = self.choices[self.current].staffing[0]
