"""Which items of a function come one after another and which run side by side, judged over all its calls.

One call cannot tell: two parallel branches may miss each other by luck, and two steps of a sequence may
seem to touch.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tailtwin.traces.amounts import Floats
from tailtwin.traces.folding import Item, Sample
from tailtwin.traces.spans import Column, Flags

EXCEPTIONS_SHARE = 0.1  # an order holds if no more of the calls than this break it
OVERLAP_SHARE = 0.02  # an item may run this much of its length into the next, as clocks are coarse
MAX_NESTED_ITEMS = 24  # in a larger parallel block, each item is a branch


@dataclass(frozen=True)
class Block:
    """Some items (columns) of a function's calls (rows). Times are NaN where a call lacks the item.

    Its order is judged over every call, even when only a few are `chosen` to give their times.
    """

    items: list[list[Item | None]]  # by column, then by row
    start_ns: Floats
    end_ns: Floats
    chosen: Column

    @classmethod
    def of(cls, samples: list[Sample]) -> Self:
        """With its columns in the order in which they usually start."""
        keys = dict.fromkeys(key for sample in samples for key in sample.items)
        items = [[sample.items.get(key) for sample in samples] for key in keys]
        start_ns = np.array(
            [[item.start_ns if item else np.nan for item in column] for column in items], float
        )
        end_ns = np.array([[item.end_ns if item else np.nan for item in column] for column in items], float)
        return cls(items, start_ns.T, end_ns.T, np.arange(len(samples))).columns(_usual_order(start_ns.T))

    def __len__(self) -> int:
        return len(self.items)

    def columns(self, kept: list[int]) -> Self:
        items = [self.items[at] for at in kept]
        return type(self)(items, self.start_ns[:, kept], self.end_ns[:, kept], self.chosen)

    def narrowed(self, among_chosen: Column) -> Self:
        return replace(self, chosen=self.chosen[among_chosen])

    @property
    def chosen_items(self) -> list[Item]:
        return [item for column in self.items for row in self.chosen.tolist() if (item := column[row])]

    @property
    def first_start_ns(self) -> Floats:
        """In each chosen call, as is `last_end_ns`."""
        return np.fmin.reduce(self.start_ns[self.chosen], axis=1)

    @property
    def last_end_ns(self) -> Floats:
        return np.fmax.reduce(self.end_ns[self.chosen], axis=1)

    def stages(self) -> list[Self]:
        """The parts that run one after another. Each is one item, or has branches."""
        if len(self) == 1:
            return [self]
        ended_ns = np.fmax.accumulate(nearly_end_ns(self.start_ns, self.end_ns), axis=1)[:, :-1]
        next_start_ns = np.fmin.accumulate(self.start_ns[:, ::-1], axis=1)[:, ::-1][:, 1:]
        cuts = np.flatnonzero(_precedes(ended_ns, next_start_ns)) + 1
        parts = [self.columns(part.tolist()) for part in np.split(np.arange(len(self)), cuts)]
        return [stage for part in parts for stage in (part._singly() if part._takes_turns() else [part])]

    def branches(self) -> list[Self]:
        """The parts of one stage that run side by side."""
        if len(self) > MAX_NESTED_ITEMS:
            return self._singly()
        ends_ns, starts_ns = nearly_end_ns(self.start_ns, self.end_ns)[:, :, None], self.start_ns[:, None, :]
        met = ~np.isnan(ends_ns + starts_ns).all(axis=0)
        is_linked = _precedes(ends_ns, starts_ns) & met
        reaches = np.linalg.matrix_power(is_linked | is_linked.T | np.eye(len(self), dtype=bool), len(self))
        chains = [np.flatnonzero(row).tolist() for at, row in enumerate(reaches) if row.argmax() == at]
        if len(chains) == 1:
            # The order is no nest of sequences and forks. The longest item gives up its place in it.
            longest = int(np.nanmean(self.end_ns - self.start_ns, axis=0).argmax())
            chains = [[longest], [at for at in range(len(self)) if at != longest]]
        return [self.columns(chain) for chain in chains]

    def _singly(self) -> list[Self]:
        return [self.columns([at]) for at in range(len(self))]

    def _takes_turns(self) -> bool:
        """Whether its items seldom overlap, although their order varies."""
        if len(self) == 1:
            return True
        idle_ns = idle_before_ns(self.start_ns, nearly_end_ns(self.start_ns, self.end_ns), -np.inf)
        could_overlap = (~np.isnan(self.start_ns)).sum(axis=1) > 1
        return bool((idle_ns < 0).any(axis=1).sum() <= EXCEPTIONS_SHARE * could_overlap.sum())


def nearly_end_ns(start_ns: Floats, end_ns: Floats) -> Floats:
    return end_ns - OVERLAP_SHARE * (end_ns - start_ns)


def idle_before_ns(start_ns: Floats, end_ns: Floats, origin_ns: Floats | float) -> Floats:
    """For each item of each row, the time since all that started before it had ended, or since the origin."""
    order = np.lexsort((end_ns, start_ns), axis=1)
    rows = np.arange(len(order))[:, None]
    ended_ns = np.empty_like(end_ns)
    ended_ns[:, 0], ended_ns[:, 1:] = origin_ns, end_ns[rows, order[:, :-1]]
    idle_ns = np.empty_like(start_ns)
    idle_ns[rows, order] = start_ns[rows, order] - np.fmax.accumulate(ended_ns, axis=1)
    return idle_ns


def _precedes(end_ns: Floats, start_ns: Floats) -> Flags:
    both = ~np.isnan(end_ns + start_ns)
    return (end_ns > start_ns).sum(axis=0) <= EXCEPTIONS_SHARE * both.sum(axis=0)


def _usual_order(start_ns: Floats) -> list[int]:
    """By mean place within a call. Places, not times, as calls differ in length."""
    present = ~np.isnan(start_ns)
    ranks = start_ns.argsort(axis=1, kind="stable").argsort(axis=1)
    places = (ranks + 0.5) / present.sum(axis=1, keepdims=True).clip(1)
    return np.argsort((places * present).sum(axis=0) / present.sum(axis=0), kind="stable").tolist()
