"""A queue of calls by rank, equal ranks in order of arrival. A queue is the index of its first call.

It is a pairing heap, which needs no memory beyond three links in each call, and can give up any call.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.records import NONE, CallRecord


def with_call(calls: CallRecord, queue: int, call: int) -> int:
    calls[call].child = NONE
    return _meld(calls, queue, call)


def without_call(calls: CallRecord, queue: int, call: int) -> int:
    children = _meld_siblings(calls, calls[call].child)
    if call == queue:
        return children
    before, sibling = calls[call].before, calls[call].sibling
    if calls[before].child == call:
        calls[before].child = sibling
    else:
        calls[before].sibling = sibling
    if sibling != NONE:
        calls[sibling].before = before
    return _meld(calls, queue, children)


def _meld(calls: CallRecord, first: int, second: int) -> int:
    if first == NONE or second == NONE:
        return max(first, second)
    if calls[second].rank < calls[first].rank or (
        calls[second].rank == calls[first].rank and calls[second].id < calls[first].id
    ):
        first, second = second, first
    eldest = calls[first].child
    if eldest != NONE:
        calls[eldest].before = second
    calls[second].sibling = eldest
    calls[second].before = first
    calls[first].child = second
    return first


def _meld_siblings(calls: CallRecord, first: int) -> int:
    """Meld them in pairs from the first, then the pairs from the last."""
    pairs = queue = cython.cast(cython.int, NONE)
    while first != NONE:
        second = calls[first].sibling
        rest = NONE if second == NONE else calls[second].sibling
        pair = _meld(calls, first, second)
        calls[pair].sibling = pairs
        pairs, first = pair, rest
    while pairs != NONE:
        pair, pairs = pairs, calls[pairs].sibling
        queue = _meld(calls, queue, pair)
    return queue
