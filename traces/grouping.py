"""Brings the rows of each trace together, however its id was spelled and wherever its rows lie."""

from typing import NamedTuple

import numpy as np

from tailtwin.traces.spans import Column
from tailtwin.traces.texts import Texts
from tailtwin.traces.tree import rows_by_group


class Groups(NamedTuple):
    rows: Column  # trace after trace
    bounds: Column  # where in `rows` each trace begins, and where the last ends
    distinct_ids: int
    shortened_ids: int  # of those: cut to 64 bits, and joined to the one longer id that ends alike

    @property
    def most_rows(self) -> int:
        return int(np.diff(self.bounds).max())


def group_traces(trace_ids: Texts, trace: Column) -> Groups:
    """`trace` has a code of `trace_ids` for each row."""
    is_used = np.zeros(len(trace_ids), bool)
    is_used[trace] = True
    group_of = np.cumsum(is_used, dtype=np.int32) - 1
    high, low = trace_ids.halves()
    ordered = np.sort(low[is_used])
    clashing = np.flatnonzero(is_used & np.isin(low, ordered[1:][ordered[1:] == ordered[:-1]]))
    # Only the ids that share their low half with another need a closer look.
    clashing = clashing[np.lexsort((high[clashing], low[clashing]))]
    high, low = high[clashing], low[clashing]
    is_new_low, is_new = np.ones((2, len(clashing)), bool)
    is_new_low[1:] = low[1:] != low[:-1]
    is_new[1:] = is_new_low[1:] | (high[1:] != high[:-1])
    family = np.cumsum(is_new_low) - 1
    is_cut = (np.bincount(family, is_new) == 2) & (high[is_new_low] == 0)
    heads_group = is_new & (is_new_low | ~is_cut[family])
    group_of[clashing] = group_of[clashing[heads_group]][np.cumsum(heads_group) - 1]
    rows, bounds = rows_by_group(trace, group_of, len(ordered))
    is_kept = np.append(bounds[:-1] < bounds[1:], True)
    return Groups(rows, bounds[is_kept], len(ordered) - int((~is_new).sum()), int(is_cut.sum()))
