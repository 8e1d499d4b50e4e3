"""Reads DeathStarBench's table of edges: a row for each span that has a parent, in microseconds."""

import numpy as np
import polars as pl

from tailtwin.model.units import US
from tailtwin.traces.cells import Cells, Table
from tailtwin.traces.intake import Intake
from tailtwin.traces.spans import BLANK, NO_TIME, Column

_KEYS = ["traceid", "parentid", "childid", "parentms", "childms", "parentduration", "childduration"]
_OPTIONAL_KEYS = ["parentoperation", "childoperation", "starttime", "tracetime"]
_IDENTITY = ["trace", "span_id"]


class Edges:
    def __init__(self, intake: Intake) -> None:
        self._spans = intake.spans
        self._parents: list[pl.DataFrame] = []

    def read(self, table: Table) -> int:
        count_before = self._spans.count
        for cells in table.blocks(_KEYS + [key for key in _OPTIONAL_KEYS if key in table.headers]):
            trace = cells.codes("traceid", self._spans.trace_ids)
            cells.refuse_any(trace == 0, "traceid", "is empty, but every span needs a trace id")
            parents, children = (
                self._side(cells, "parent", "tracetime"),
                self._side(cells, "child", "starttime"),
            )
            cells.refuse_any(children["span_id"] == BLANK, "childid", "is empty, but every span needs an id")
            self._spans.extend(len(cells), trace=trace, parent_id=parents["span_id"], **children)
            self._parents.append(
                pl.DataFrame({"trace": trace, **parents}).unique(_IDENTITY, maintain_order=True)
            )
        return self._spans.count - count_before

    def finish(self) -> None:
        """A root is only ever a parent, and starts with its trace."""
        if self._parents:
            children = pl.DataFrame(
                {name: self._spans.columns[name][: self._spans.count] for name in _IDENTITY}
            )
            roots = pl.concat(self._parents).join(children, _IDENTITY, "anti", maintain_order="left")
            roots = roots.unique(_IDENTITY, maintain_order=True)
            self._spans.extend(len(roots), **{name: roots[name].to_numpy() for name in roots.columns})

    def _side(self, cells: Cells, side: str, start_key: str) -> dict[str, Column]:
        names, given = self._spans.names, cells.frame.columns
        operation_key = f"{side}operation"
        return {
            "span_id": cells.ids(f"{side}id"),
            "service": cells.codes(f"{side}ms", names),
            "operation": cells.codes(operation_key, names)
            if operation_key in given
            else np.zeros(len(cells), np.int32),
            "start_ns": cells.amounts(start_key, US) if start_key in given else np.full(len(cells), NO_TIME),
            "duration_ns": cells.amounts(f"{side}duration", US),
        }
