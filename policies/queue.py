"""A queue of calls by rank, equal ranks in order of arrival.

It is a pairing heap, which needs no memory beyond three links in each call, and can give up any call.
A call that ranks after the one before it hangs from that one, so rising ranks make a plain list.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.records import NONE, CallRecord, Queue


def add_call(calls: CallRecord, queue: Queue, call: int) -> None:
    calls[call].child = NONE
    if queue.newest != NONE and precedes(calls + queue.newest, calls + call):
        _meld(calls, queue.newest, call)
    else:
        queue.first = _meld(calls, queue.first, call)
    queue.newest = call


def remove_call(calls: CallRecord, queue: Queue, call: int) -> None:
    children = _meld_siblings(calls, calls[call].child)
    if call == queue.newest:
        queue.newest = NONE
    if call == queue.first:
        queue.first = children
        return
    before, sibling = calls[call].before, calls[call].sibling
    if calls[before].child == call:
        calls[before].child = sibling
    else:
        calls[before].sibling = sibling
    if sibling != NONE:
        calls[sibling].before = before
    queue.first = _meld(calls, queue.first, children)


def precedes(one: CallRecord, other: CallRecord) -> bool:
    return one.rank < other.rank or (one.rank == other.rank and one.id < other.id)


def _meld(calls: CallRecord, first: int, second: int) -> int:
    if first == NONE or second == NONE:
        return max(first, second)
    if precedes(calls + second, calls + first):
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
    if first == NONE or calls[first].sibling == NONE:
        return first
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
