"""Reads the rows of Alibaba's call graphs of 2021 and 2022. `rpc_paths` makes spans of them."""

import re
from itertools import pairwise

import numpy as np
import polars as pl

from tailtwin.model.units import MS
from tailtwin.traces.cells import SURPLUS, Cells, Table
from tailtwin.traces.findings import Repair
from tailtwin.traces.grouping import group_traces
from tailtwin.traces.intake import Intake
from tailtwin.traces.rpc_paths import SpanMaker
from tailtwin.traces.spans import BLANK, Column, check_span_count
from tailtwin.traces.texts import Texts

# As `rpc_paths.pxd`.
ROW = np.dtype(
    [
        ("start_ns", np.int64),
        ("rt_ns", np.int64),
        *[(name, np.int32) for name in ("trace", "path", "caller", "callee", "interface")],
        ("instances", np.uint16),
        ("is_message", np.uint8),
        ("has_twin", np.uint8),
    ]
)
_PLACEHOLDERS = ["(?)", "NAN", "UNKNOWN", "UNAVAILABLE", "USER"]
_MESSAGE, _RPC = 1, 2
_TYPES = {"mq": _MESSAGE, "rpc": _RPC, "http": _RPC}
_BELOW_ROOT = re.compile(r"0\.[1-9]\d*")
_PATH = r"^\d+(\.\d+)*$"


class CallGraphRows:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._paths, self._instances = Texts(), Texts()
        spellings = [*_PLACEHOLDERS, *map(str.lower, _PLACEHOLDERS), "NaN"]
        self._placeholders = list(map(intake.spans.names.code_of, spellings))
        self._rows = np.empty(0, ROW)

    def read(self, table: Table) -> int:
        keys, count_before = list(table.headers), len(self._rows)
        for cells in table.blocks(keys, allow_surplus=True):
            if not table.is_parquet:
                self._close_up(cells, [*keys[keys.index("rpcid") + 1 :], SURPLUS])
            check_span_count(count := len(self._rows) + len(cells))
            self._rows.resize(count, refcheck=False)
            self._fill(self._rows[-len(cells) :], cells)
        return len(self._rows) - count_before

    def finish(self) -> None:
        if len(self._rows):
            spans = self._intake.spans
            self._mend_roots()
            for end in ("caller", "callee"):
                self._intake.other_services.update(np.flatnonzero(np.bincount(self._rows[end])).tolist())
            groups = group_traces(spans.trace_ids, np.ascontiguousarray(self._rows["trace"]))
            maker = SpanMaker(self._rows, self._paths, spans, groups.most_rows)
            maker.make(groups.rows, groups.bounds)
            self._intake.repairs.update(maker.counted_repairs())

    def _mend_roots(self) -> None:
        """A spreadsheet may save the path 0 as 0.0. It is the root if its callee makes the calls under 0."""
        rows, root, saved = self._rows, self._paths.code_of("0"), self._paths.code_of("0.0")
        if not len(suspects := np.flatnonzero(rows["path"] == saved)):
            return
        is_below = np.array([bool(_BELOW_ROOT.fullmatch(self._paths[at])) for at in range(len(self._paths))])
        below, own = rows[is_below[rows["path"]]], rows[suspects]
        callers = below["trace"].astype(np.int64) << 32 | below["caller"]
        is_root = np.isin(own["trace"].astype(np.int64) << 32 | own["callee"], callers)
        is_root &= own["caller"] != own["callee"]  # A service that calls itself may well do so first of all.
        rows["path"][suspects[is_root]] = root

    def _close_up(self, cells: Cells, later_keys: list[str]) -> None:
        """Two ids with a bare comma between them push the later cells along. The first id is kept."""
        is_pushed, has_comma = cells.has_surplus(), cells.frame["rpcid"].str.contains(",", literal=True)
        if is_pushed.any():
            is_other = is_pushed & ~cells.text(later_keys[0]).str.contains(_PATH).to_numpy()
            cells.refuse_any(is_other, SURPLUS, "lies beyond the last column")
            cells.frame = cells.frame.with_columns(
                pl.when(pl.Series(is_pushed)).then(following).otherwise(key).alias(key)
                for key, following in pairwise(later_keys)
            )
        if has_comma.any():
            is_number = cells.text("rpcid").str.contains(r"^\d+,\d+$")
            cells.refuse_any(is_number, "rpcid", "was saved as a number; keep that column as text")
            cells.frame = cells.frame.with_columns(pl.col("rpcid").str.replace(",.*", ""))
            is_pushed = is_pushed | has_comma.fill_null(False).to_numpy()
        self._intake.repairs[Repair.COMMA_IN_RPC_ID] += int(is_pushed.sum())

    def _fill(self, rows: Column, cells: Cells) -> None:
        spans, given = self._intake.spans, cells.frame.columns
        rows["trace"], rows["path"] = (
            cells.codes("traceid", spans.trace_ids),
            cells.codes("rpcid", self._paths),
        )
        cells.refuse_any(rows["trace"] == BLANK, "traceid", "is empty, but every call needs a trace id")
        rows["start_ns"], rows["rt_ns"] = cells.amounts("timestamp", MS), cells.amounts("rt", MS)
        for field, key in (("caller", "um"), ("callee", "dm"), ("interface", "interface")):
            if key in given:
                codes = cells.codes(key, spans.names)
                rows[field] = np.where(np.isin(codes, self._placeholders), BLANK, codes)
        for key in sorted({"uminstanceid", "dminstanceid"}.intersection(given)):
            rows["instances"] = 8191 * rows["instances"] + cells.codes(key, self._instances).astype(np.uint16)
        if "rpctype" in given:
            types = cells.each("rpctype", lambda word: _TYPES.get(word.lower(), 0))
            rows["is_message"] = types == _MESSAGE
            # Only in 2021, which has no column of request types, do both ends record a call.
            rows["has_twin"] = (types == _RPC) & ("service" not in given)
