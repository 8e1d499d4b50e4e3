"""From Alibaba's rows to spans. A row's `rpcid` is a dotted path, and its parent is the path's prefix."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcmp
from cython.cimports.tailtwin.model.draws import derive
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.traces.collector import (
    CLIENT,
    COARSE,
    CONSUMER,
    NO_TIME,
    SERVER,
    Collector,
    blank_span,
)
from cython.cimports.tailtwin.traces.rpc_paths import Call, Row
from cython.cimports.tailtwin.traces.texts import Texts
from cython.cimports.tailtwin.traces.tree import NO_NODE, Rank, count_below, set_rank, sort_ranks

from tailtwin.traces.findings import Repair, Repairs

_MAX_NAMESAKES = cython.declare(cython.int, 32)  # of one path, that are considered as a twin or a parent
_IMPLIED_ID = cython.declare(uint64_t, 2**40)  # The spans of call n have the ids 2n + 1 and 2n + 2.


class SpanMaker:
    count: int

    def __init__(self, table: Any, paths: Texts, spans: Collector, most_rows: int) -> None:
        self.table, self.paths, self.spans = table, paths, spans
        self.arena = arena = Arena()
        self.calls = cython.cast(cython.pointer[Call], arena.take(most_rows * cython.sizeof(Call)))
        self.ranks = cython.cast(cython.pointer[Rank], arena.take(most_rows * cython.sizeof(Rank)))
        self.duplicates = self.reused_paths = self.missing_levels = 0
        self.names_from_twins = self.implied_callers = 0

    def counted_repairs(self) -> Repairs:
        return Repairs(
            {
                Repair.DUPLICATE_SPAN: self.duplicates,
                Repair.REUSED_SPAN_ID: self.reused_paths,
                Repair.MISSING_PARENT: self.missing_levels,
                Repair.NAME_FROM_TWIN: self.names_from_twins,
                Repair.IMPLIED_CALLER: self.implied_callers,
            }
        )

    def make(self, rows: Any, bounds: Any) -> int:
        """The traces whose `rows` lie between each of `bounds` and the next."""
        for trace in range(bounds.shape[0] - 1):
            self._load(cython.address(rows[bounds[trace]]), bounds[trace + 1] - bounds[trace])
            self._pair_twins()
            self._index_paths()
            for at in range(self.count):
                self.calls[at].parent = self._parent_of(self.calls + at)
            self._write()
        return 0

    def _load(self, rows: Any, count: int) -> None:
        """By path and time, with exact copies left out. Two views of 0 ms are no copies, though alike."""
        for at in range(count):
            row = cython.address(self.table[rows[at]])
            rest = derive(derive(derive(derive(0, row.rt_ns), row.caller), row.interface), row.instances)
            callee_first = cython.cast(int64_t, row.callee) << 32 | cython.cast(int64_t, rest >> 32)
            set_rank(self.ranks + at, row.path, row.start_ns, callee_first, rows[at])
        sort_ranks(self.ranks, count)
        self.count = copies = 0
        for at in range(count):
            call = self.calls + self.count
            call.row[0], call.served_ns, call.is_merged = self.table[self.ranks[at].item], NO_TIME, False
            is_copy = at and not memcmp(call.row, (call - 1).row, cython.sizeof(Row))
            copies = copies + 1 if is_copy else 0
            if copies > (call.row.has_twin and call.row.rt_ns == 0):
                self.duplicates += 1
            else:
                self.count += 1

    def _pair_twins(self) -> None:
        """Negative times are the callee's for certain, so they go first. A 0 has no sign."""
        for is_zero in range(2):
            for at in range(self.count):
                serving = self.calls + at
                if (
                    serving.row.rt_ns == 0 and serving.row.has_twin
                    if is_zero
                    else NO_TIME < serving.row.rt_ns < 0
                ):
                    for step in range(2, 2 * _MAX_NAMESAKES):
                        near = at + step // 2 if step % 2 else at - step // 2
                        if 0 <= near < self.count and self._merge(self.calls + near, serving):
                            break
        kept = 0
        for at in range(self.count):
            if not self.calls[at].is_merged:
                self.calls[kept] = self.calls[at]
                self.reused_paths += kept and self.calls[kept].row.path == self.calls[kept - 1].row.path
                kept += 1
        self.count = kept

    def _merge(self, asking: Call, serving: Call) -> bool:
        one, other = asking.row, serving.row
        if one.path != other.path or one.rt_ns < 0 or asking.is_merged:
            return False
        if asking.served_ns != NO_TIME or serving.served_ns != NO_TIME:
            return False
        if not (_agree(one.caller, other.caller) and _agree(one.callee, other.callee)):
            return False
        self.names_from_twins += one.caller != other.caller or one.callee != other.callee
        one.caller, one.callee = one.caller or other.caller, one.callee or other.callee
        one.interface = one.interface or other.interface
        asking.served_ns, serving.is_merged = -other.rt_ns, True
        return True

    def _index_paths(self) -> None:
        for at in range(self.count):
            path, hashed = self.paths.at(self.calls[at].row.path), cython.cast(uint64_t, 0)
            for place in range(path.size):
                hashed = derive(hashed, path.start[place])
            set_rank(self.ranks + at, hashed, 0, 0, at)
        sort_ranks(self.ranks, self.count)

    def _parent_of(self, call: Call) -> int:
        """The call with the longest prefix of its path, as levels go missing."""
        path, hashed = self.paths.at(call.row.path), cython.cast(uint64_t, 0)
        found, is_direct = cython.cast(cython.int, NO_NODE), True
        for place in range(path.size):
            if path.start[place] == ord("."):
                first = count_below(self.ranks, self.count, hashed)
                is_direct = first < self.count and self.ranks[first].first == cython.cast(int64_t, hashed)
                found = first if is_direct else found
            hashed = derive(hashed, path.start[place])
        if found == NO_NODE:
            return NO_NODE
        self.missing_levels += not is_direct
        return self._caller_among(found, call)

    def _caller_among(self, first: int, call: Call) -> int:
        """Of the calls with one path: one into the caller's service, and the latest to start before it."""
        best, best_score = self.ranks[first].item, 0
        for at in range(first, min(first + _MAX_NAMESAKES, self.count)):
            if self.ranks[at].first != self.ranks[first].first:
                break
            other = self.calls[self.ranks[at].item].row
            is_earlier = other.start_ns <= call.row.start_ns
            score = 2 * (other.callee == call.row.caller) + is_earlier
            if score > best_score or (score == best_score and is_earlier):
                best, best_score = self.ranks[at].item, score
        return best

    def _write(self) -> int:
        tops, first_top = 0, self.calls.row
        start_ns, end_ns = -NO_TIME, NO_TIME
        for at in range(self.count):
            row = self.calls[at].row
            if self.calls[at].parent == NO_NODE:
                tops += 1
                if row.start_ns != NO_TIME:
                    first_top = row if row.start_ns < start_ns else first_top
                    start_ns = min(start_ns, row.start_ns)
                    end_ns = max(end_ns, row.start_ns + (0 if row.is_message else max(_length_ns(row), 0)))
        if tops > 1:
            self._write_implied_caller(first_top, start_ns, end_ns)
        for at in range(self.count):
            call, span = self.calls + at, blank_span()
            span.trace, span.marks = self.calls.row.trace, COARSE
            span.start_ns, span.duration_ns = call.row.start_ns, _length_ns(call.row)
            span.parent_id = _IMPLIED_ID * (tops > 1) if call.parent == NO_NODE else 2 * call.parent + 1
            if call.served_ns != NO_TIME and span.parent_id and not call.row.is_message:
                span.service = (
                    first_top.caller if call.parent == NO_NODE else self.calls[call.parent].row.callee
                )
                span.span_id, span.kind = 2 * at + 2, CLIENT
                self.spans.add(cython.address(span))
                span.parent_id, span.duration_ns = span.span_id, call.served_ns
            else:
                span.duration_ns = max(span.duration_ns, call.served_ns)
            span.span_id, span.kind = 2 * at + 1, CONSUMER if call.row.is_message else SERVER
            span.service, span.operation = call.row.callee, call.row.interface
            self.spans.add(cython.address(span))
        return 0

    def _write_implied_caller(self, first_top: Row, start_ns: int, end_ns: int) -> int:
        """Calls with no common top were made by someone. Its own caller is unknown, so it is no root."""
        span = blank_span()
        span.trace, span.service, span.marks = self.calls.row.trace, first_top.caller, COARSE
        span.span_id, span.parent_id = _IMPLIED_ID, _IMPLIED_ID + 1
        if end_ns != NO_TIME:
            span.start_ns, span.duration_ns = start_ns, end_ns - start_ns
        self.implied_callers += 1
        return self.spans.add(cython.address(span))


def _length_ns(row: Row) -> int:
    return NO_TIME if row.rt_ns == NO_TIME else abs(row.rt_ns)


def _agree(name: int, other: int) -> bool:
    return name == other or not name or not other
