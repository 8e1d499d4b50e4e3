"""The spans of one trace, as the stages between the span table and the calls hand them on."""

cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport qsort

import numpy as np

from tailtwin.model.memory cimport Arena
from tailtwin.traces.collector cimport Columns

from tailtwin.traces.findings import Repair, Repairs
from tailtwin.traces.spans import COLUMN_TYPES

cdef enum:
    FEW = 48  # sort faster by insertion


cdef inline int _compare(const void* left, const void* right) noexcept nogil:
    cdef const Rank* one = <const Rank*>left
    cdef const Rank* other = <const Rank*>right
    if one.first != other.first:
        return -1 if one.first < other.first else 1
    if one.second != other.second:
        return -1 if one.second < other.second else 1
    if one.third != other.third:
        return -1 if one.third < other.third else 1
    return one.item - other.item


cdef void sort_ranks(Rank* ranks, int count) noexcept:
    cdef Rank moving
    cdef int at, place
    if count > FEW:
        qsort(ranks, count, sizeof(Rank), _compare)
        return
    for at in range(1, count):
        moving, place = ranks[at], at
        while place and _compare(&moving, ranks + place - 1) < 0:
            ranks[place] = ranks[place - 1]
            place -= 1
        ranks[place] = moving


cdef int count_below(Rank* ranks, int count, int64_t first) noexcept:
    """How many of the sorted `ranks` have a first key below `first`."""
    cdef int low = 0, middle
    while low < count:
        middle = (low + count) // 2
        if ranks[middle].first < first:
            low = middle + 1
        else:
            count = middle
    return low


def rows_by_group(const int[::1] codes, const int[::1] group_of, int group_count):
    """The rows in order of their groups, and where each group begins. A counting sort: time is linear."""
    bounds, order = np.zeros(group_count + 2, np.int32), np.empty(len(codes), np.int32)
    cdef int[::1] places = bounds, rows = order
    cdef int row
    for row in range(codes.shape[0]):
        places[group_of[codes[row]] + 2] += 1
    np.cumsum(bounds, out=bounds)
    for row in range(codes.shape[0]):
        rows[places[group_of[codes[row]] + 1]] = row
        places[group_of[codes[row]] + 1] += 1
    return order, bounds[:group_count + 1]


@cython.final
cdef class Tree:
    def __init__(self, table, size_t most_spans):
        cdef Arena arena = Arena()
        self.arena, self.table = arena, Columns()
        self.table.point_at({name: getattr(table, name) for name in COLUMN_TYPES})
        self.nodes = <Node*>arena.take(most_spans * sizeof(Node))
        self.downwards = <int*>arena.take(most_spans * sizeof(int))
        self.ranks = <Rank*>arena.take((most_spans + 1) * sizeof(Rank))

    def counted_repairs(self):
        return Repairs(dict(zip(Repair, self.repairs)))

    cdef void load(self, const int* rows, int count) noexcept:
        """In an order that does not depend on the order in the files."""
        cdef int at, row
        for at in range(count):
            row = rows[at]
            set_rank(
                self.ranks + at, -self.table.duration_ns[row], self.table.start_ns[row],
                self.table.span_id[row], row,
            )
        sort_ranks(self.ranks, count)
        for at in range(count):
            self.nodes[at].span[0] = self.table.row(self.ranks[at].item)
        self.count = count

    cdef void connect(self) noexcept:
        """Work out the children and `downwards` from the parents, which have no cycle."""
        cdef int at, child, placed = 0
        cdef Node* nodes = self.nodes
        for at in range(self.count):
            nodes[at].first_child = NO_NODE
            if nodes[at].parent == NO_NODE:
                self.downwards[placed] = at
                placed += 1
        self.top_count = placed
        for at in reversed(range(self.count)):
            if nodes[at].parent != NO_NODE:
                nodes[at].next_sibling = nodes[nodes[at].parent].first_child
                nodes[nodes[at].parent].first_child = at
        for at in range(self.count):
            child = nodes[self.downwards[at]].first_child
            while child != NO_NODE:
                self.downwards[placed] = child
                placed += 1
                child = nodes[child].next_sibling
