"""Counts outcomes and latencies, by function or by kind of request, into the parts of a result."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.string import memcpy
from cython.cimports.tailtwin.model.histogram import Histogram, absorb, bucket_of, summarize
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.records import COMPLETED, FAILED, SHED, TIMED_OUT
from cython.cimports.tailtwin.policies.tally import TallyRow

from tailtwin.model.histogram import percentiles_us
from tailtwin.model.result import FunctionResult, KindResult, Latency, Requests

Counts = list[tuple[list[int], bytes]]


class Tally:
    names: tuple[str, ...]

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names, self.arena = names, Arena()
        block = self.arena.take(len(names) * cython.sizeof(TallyRow))
        self.rows = cython.cast(cython.pointer[TallyRow], block)

    def counts(self) -> Counts:
        """A copy, which can be sent to another process and added to a tally there."""
        copy: list[Any] = []
        for index in range(len(self.names)):
            row = self.rows + index
            histogram = cython.cast(cython.p_char, row.latency)
            copy.append((row.outcomes, histogram[: cython.sizeof(Histogram)] if row.latency else b""))
        return copy

    def add(self, counts: Counts) -> None:
        other = cython.declare(Histogram)
        for index in range(min(len(self.names), len(counts))):
            outcomes, histogram = counts[index]
            for outcome in range(4):
                self.rows[index].outcomes[outcome] += outcomes[outcome]
            if histogram:
                memcpy(cython.address(other), cython.cast(cython.p_char, histogram), cython.sizeof(Histogram))
                absorb(self._histogram(index), cython.address(other))

    def requests(self, offered: int) -> Requests:
        completed, failed, shed = 0, 0, 0
        for index in range(len(self.names)):
            completed += self.rows[index].outcomes[COMPLETED]
            failed += self.rows[index].outcomes[FAILED] + self.rows[index].outcomes[TIMED_OUT]
            shed += self.rows[index].outcomes[SHED]
        return Requests(offered, completed, failed, shed, offered - completed - failed - shed)

    def latency(self) -> Latency:
        whole = cython.cast(Tally, self._whole())
        return summarize(whole.rows.latency)

    def percentiles(self) -> dict[str, float | None]:
        return percentiles_us(self._whole().counts()[0][1])

    def _whole(self) -> Tally:
        """All the rows as one."""
        whole = Tally(("",))
        for index in range(len(self.names)):
            if self.rows[index].latency:
                absorb(whole._histogram(0), self.rows[index].latency)
        return whole

    def late(self, bound_ns: float) -> int:
        """How many took longer than that, timed out or were shed."""
        count = 0
        for index in range(len(self.names)):
            row = self.rows + index
            count += row.outcomes[TIMED_OUT] + row.outcomes[SHED]
            if row.latency:
                for bucket in range(bucket_of(round(bound_ns)), bucket_of(row.latency.greatest_ns)):
                    count += row.latency.buckets[bucket + 1]
        return count

    def request_kinds(self) -> dict[str, KindResult]:
        results = {}
        for index in range(len(self.names)):
            row = self.rows + index
            results[self.names[index]] = KindResult(row.outcomes[COMPLETED], summarize(row.latency))
        return results

    def functions(self) -> dict[str, FunctionResult]:
        results = {}
        for index in range(len(self.names)):
            row = self.rows + index
            failed, timed_out, shed = row.outcomes[FAILED], row.outcomes[TIMED_OUT], row.outcomes[SHED]
            attempts = row.outcomes[COMPLETED] + failed + timed_out + shed
            results[self.names[index]] = FunctionResult(
                attempts, failed, timed_out, shed, summarize(row.latency)
            )
        return results

    def _histogram(self, row: int) -> Histogram:
        if not self.rows[row].latency:
            block = self.arena.take(cython.sizeof(Histogram))
            self.rows[row].latency = cython.cast(cython.pointer[Histogram], block)
        return self.rows[row].latency
