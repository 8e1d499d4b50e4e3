"""Reads the Azure Functions traces. They have no call graph, so each invocation is a trace of one span."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import polars as pl

from tailtwin.model.errors import InputError
from tailtwin.model.units import MS, SECOND
from tailtwin.traces.cells import Cells, Table
from tailtwin.traces.findings import Repair
from tailtwin.traces.intake import Intake
from tailtwin.traces.spans import NO_TIME, Column, Mark, NoSpans, check_span_count
from tailtwin.traces.text_columns import codes_of

MINUTE_NS = 60 * SECOND
MINUTES_A_DAY = 1440
MAX_INVOCATIONS = 2_000_000  # A real day has about a billion. More than this are thinned, evenly.
ASSUMED_DURATION_MS = 1000
_BESIDE_MINUTES = ("hashowner", "hashapp", "hashfunction", "trigger")
_PERCENTILES = (0, 1, 25, 50, 75, 99, 100)
_PERCENTILE_KEYS = [f"percentileaverage{percentile}" for percentile in _PERCENTILES]


def read_invocations(table: Table, intake: Intake) -> int:
    """The table of 2021: a row for each invocation, in seconds."""
    count_before = intake.spans.count
    for cells in table.blocks(["func", "app", "endtimestamp", "duration"]):
        end_ns, duration_ns = cells.amounts("endtimestamp", SECOND), cells.amounts("duration", SECOND)
        cells.refuse_any(end_ns == NO_TIME, "endtimestamp", "has no value, but an invocation needs a time")
        _add(intake, _functions(cells, "app", "func", intake), end_ns - duration_ns.clip(0), duration_ns)
    return intake.spans.count - count_before


class _Durations(NamedTuple):
    invocations: int
    percentiles_ns: Column


class DailyTables:
    """Those of 2019: how often each function ran in each minute, and percentiles of how long it took."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._durations: dict[int, _Durations] = {}
        self._counts: list[Column] = []  # rows of function, minute and count
        self._has_counts = False
        self._kept_share = 1.0
        self._random = np.random.default_rng(0)

    def read_counts(self, table: Table, file_name: str) -> int:
        keys = [key for key in table.headers if key not in _BESIDE_MINUTES]
        if not (numbered := [at for at, key in enumerate(keys) if key[0].isdigit()]):
            raise NoSpans("is a table of Azure Functions with neither minutes nor durations")
        minute_keys = keys[numbered[0] : numbered[-1] + 1]
        minute_of = {key: _minute(table.headers[key]) for key in minute_keys}
        self._intake.assumptions += [
            f"the column {table.headers[key][:60]!r} is no minute of the day, and is left out."
            for key in keys
            if key not in minute_of
        ]
        if "" in table.keys[1:]:  # The first may be pandas' index.
            self._intake.assumptions.append("columns with no header are left out.")
        day = re.search(r"\.d(\d\d)\.", file_name)
        minutes = np.array(list(minute_of.values())) + (MINUTES_A_DAY * int(day[1]) if day else 0)
        rows, self._has_counts = 0, True
        for cells in table.blocks([*self._name_keys(table), *minute_keys]):
            counts = cells.frame.select(pl.col(minute_keys).cast(pl.Int64, strict=False)).to_numpy()
            if counts.dtype != np.int64:  # Some cell is not a plain integer.
                counts = np.column_stack([cells.amounts(key, 1) for key in minute_keys])
            counts = np.where(counts == NO_TIME, 0, counts)
            for at in np.flatnonzero((counts < 0).any(axis=0))[:1]:
                cells.refuse_any(counts[:, at] < 0, minute_keys[at], "is a negative count")
            row, column = np.nonzero(counts)
            self._keep(self._named(cells)[row], minutes[column], counts[row, column])
            rows += len(cells)
        return rows

    def read_durations(self, table: Table) -> int:
        keys = (
            _PERCENTILE_KEYS
            if set(_PERCENTILE_KEYS) <= table.headers.keys()
            else ["average"] * len(_PERCENTILES)
        )
        count_keys, rows = ["count"] * ("count" in table.headers), 0
        for cells in table.blocks([*self._name_keys(table), "average", *count_keys, *keys]):
            percentiles_ns = np.column_stack([cells.amounts(key, MS) for key in keys])
            percentiles_ns = np.where(
                percentiles_ns < 0, cells.amounts("average", MS)[:, None], percentiles_ns
            )
            counts = cells.amounts("count", 1).clip(1) if count_keys else np.ones(len(cells), int)
            for function, count, row_ns in zip(
                self._named(cells).tolist(), counts.tolist(), percentiles_ns, strict=True
            ):
                self._intake.repairs[Repair.REPEATED_FUNCTION] += function in self._durations
                if row_ns.min() >= 0 and count > self._durations.get(function, (0,))[0]:
                    self._durations[function] = _Durations(count, np.sort(row_ns))
            rows += len(cells)
            check_span_count(rows)
        return rows

    def finish(self) -> None:
        intake, random = self._intake, self._random
        if not self._has_counts:
            functions, counts = (
                np.array(list(self._durations), int),
                [row.invocations for row in self._durations.values()],
            )
            self._keep(functions, np.zeros(len(counts), int), np.array(counts, int))
        if not self._counts:
            return
        function, minute, count = np.concatenate(self._counts).T
        function, minute = function.repeat(count), minute.repeat(count)
        window_ns = MINUTE_NS * (1 if self._has_counts else MINUTES_A_DAY)
        start_ns = minute * MINUTE_NS + random.integers(window_ns, size=len(minute))
        _add(intake, function, start_ns, self._drawn_ns(function))
        within = "their minute" if self._has_counts else "a day, as no table of invocations was given"
        intake.assumptions.append(f"invocations arrive at random within {within}.")
        if self._durations:
            intake.assumptions.append(
                "durations follow percentiles of 30-second averages, which understate the tail."
            )
        if self._kept_share < 1:
            intake.assumptions.append(
                f"a random {self._kept_share:.3%} of invocations stand for all, at that share of the rate."
            )

    def _drawn_ns(self, functions: Column) -> Column:
        distinct, row = np.unique(functions, return_inverse=True)
        known = [durations.percentiles_ns for durations in self._durations.values()]
        assumed_ns = (
            np.median(known, axis=0) if known else np.full(len(_PERCENTILES), ASSUMED_DURATION_MS * MS)
        )
        lacking = ~np.isin(distinct, list(self._durations))
        if lacking.any():
            self._intake.repairs[Repair.NO_DURATION] += int(lacking[row].sum())
            like = (
                "as long as the median function"
                if known
                else f"{ASSUMED_DURATION_MS} ms; add the table of durations"
            )
            self._intake.assumptions.append(f"a function with no durations takes {like}.")
        rows_ns = [self._durations.get(function, (0, assumed_ns))[1] for function in distinct.tolist()]
        table_ns = np.array(rows_ns).reshape(-1, len(_PERCENTILES))
        place = np.interp(100 * self._random.random(len(row)), _PERCENTILES, range(len(_PERCENTILES)))
        below = place.astype(int)
        low_ns, high_ns = table_ns[row, below], table_ns[row, below + 1]
        return (low_ns + (place - below) * (high_ns - low_ns)).astype(np.int64)

    def _keep(self, functions: Column, minutes: Column, counts: Column) -> None:
        """Whenever there are too many, each invocation so far and to come has half its chance to stay."""
        self._counts.append(self._thinned(np.column_stack([functions, minutes, counts]), self._kept_share))
        while sum(part[:, 2].sum(dtype=float) for part in self._counts) > MAX_INVOCATIONS:
            self._kept_share /= 2
            self._counts = [self._thinned(np.concatenate(self._counts), 0.5)]

    def _thinned(self, rows: Column, share: float) -> Column:
        kept = self._random.binomial(rows[:, 2], share)
        self._intake.repairs[Repair.THINNED_INVOCATION] += int((rows[:, 2] - kept).sum())
        rows[:, 2] = kept
        return rows[kept > 0]

    @staticmethod
    def _name_keys(table: Table) -> list[str]:
        return [key for key in ("hashfunction", "hashapp") if key in table.headers]

    def _named(self, cells: Cells) -> Column:
        functions = _functions(cells, "hashapp", "hashfunction", self._intake)
        self._intake.other_services.update(functions.tolist())
        return functions


def _minute(header: str) -> int:
    match = re.fullmatch(r"(\d{1,4})([.,]00?)?", unicodedata.normalize("NFKC", header))
    if not match or int(match[1]) > MINUTES_A_DAY:
        raise InputError(
            f"the header {header[:60]!r} is not a minute of the day, such as 1 or {MINUTES_A_DAY}"
        )
    return int(match[1])


def _functions(cells: Cells, app_key: str, key: str, intake: Intake) -> Column:
    """A function's name is unique only within its app, so the two together are the service."""
    names = cells.text(key)
    cells.refuse_any(names == "", key, "is empty, but a function needs a name")
    if app_key in cells.frame.columns:
        names = cells.text(app_key) + "/" + names
    return codes_of(names, intake.spans.names)


def _add(intake: Intake, functions: Column, start_ns: Column, duration_ns: Column) -> None:
    spans, first = intake.spans, intake.invented_traces
    intake.invented_traces += len(functions)
    trace_ids = "invocation-" + pl.int_range(first + 1, intake.invented_traces + 1, eager=True).cast(
        pl.String
    )
    spans.extend(
        len(functions),
        trace=codes_of(trace_ids, spans.trace_ids),
        span_id=1,
        service=functions,
        marks=Mark.COARSE,
        start_ns=start_ns,
        duration_ns=duration_ns,
    )
