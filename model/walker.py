"""Walks one call through its function's program. It has no clock: it says what it needs, and is resumed.

When a call that it waited for fails, a walk starts nothing more, waits for what is under way, and fails.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import FOR_JOINS, derive, fraction
from cython.cimports.tailtwin.model.memory import Recycler, acquire, recycle
from cython.cimports.tailtwin.model.program import (
    BLOCKED,
    CALL,
    FINISHED,
    JOIN,
    OP_AWAIT,
    OP_BRANCH,
    OP_CALL,
    OP_CHANCE,
    OP_END,
    OP_JOIN,
    OP_JUMP,
    OP_WAIT,
    OP_WORK,
    WAIT,
    WORK,
    Action,
    Op,
    Strand,
    Walk,
)
from cython.cimports.tailtwin.model.sampler import draw


def begin_walk(walk: Walk, ops: Op, key: int, request_key: int) -> None:
    walk.request_key = request_key
    walk.failed = False
    walk.body.op = ops
    walk.body.key = key
    walk.body.parent = cython.NULL
    walk.body.pending = 0
    walk.ready = cython.NULL
    _make_ready(walk, walk.body)


def next_need(walk: Walk, action: Action, strands: Recycler) -> int:
    """Run until the world is needed. Returns a `Need`, whose details are in `action`."""
    while walk.ready:
        strand = walk.ready
        op = strand.op
        strand.op += 1
        if op.code == OP_END:
            if not strand.parent:
                return FINISHED
            _end_round(walk, strand, strands)
        elif op.code == OP_AWAIT:
            if strand.pending:
                strand.blocked = True
                walk.ready = strand.next_ready
        elif walk.failed or op.code == OP_JUMP:
            strand.op = op + max(1, op.jump)
        elif op.code == OP_WORK:
            action.amount_ns = draw(op.amount, derive(strand.key, op.salt))
            return WORK
        elif op.code == OP_CALL:
            strand.pending += not op.detach
            action.waiter = strand
            action.key = derive(strand.key, op.salt)
            action.subject = op.subject
            action.detach = op.detach
            action.gateway = op.gateway
            return CALL
        elif op.code == OP_WAIT:
            strand.pending += 1
            action.waiter = strand
            action.key = derive(strand.key, op.salt)
            action.amount_ns = draw(op.amount, action.key)
            return WAIT
        elif op.code == OP_CHANCE:
            if fraction(derive(strand.key, op.salt)) >= op.chance:
                strand.op = op + op.jump
        elif op.code == OP_BRANCH:
            strand.op = op + op.jump
            key = derive(strand.key, op.salt)
            rounds = draw(op.amount, key)
            if op.together:
                for index in range(rounds):
                    _branch(walk, op, key, index, index + 1, strands)
            elif rounds:
                _branch(walk, op, key, 0, rounds, strands)
        elif op.code == OP_JOIN:
            action.subject = op.subject
            return JOIN
    return BLOCKED


def resume(walk: Walk, strand: Strand, succeeded: bool) -> None:
    """One of a strand's waits, calls or branches has ended."""
    walk.failed |= not succeeded
    strand.pending -= 1
    if strand.blocked and not strand.pending:
        _make_ready(walk, strand)


def arrive_at_join(walk: Walk, arrivals: int, strands: Recycler) -> int:
    """Answer a JOIN with the request's arrivals at it so far, this one included."""
    op = walk.ready.op - 1
    walk.ready.op = op + op.jump
    if arrivals % op.count == 0:
        # Which call comes last depends on timing, so the draws beyond the join hang on the request alone.
        key = derive(derive(walk.request_key, FOR_JOINS), op.subject)
        _branch(walk, op, key, arrivals, arrivals + 1, strands)
    return 0


def _make_ready(walk: Walk, strand: Strand) -> None:
    strand.blocked = False
    strand.next_ready = cython.NULL
    if walk.ready:
        walk.last_ready.next_ready = strand
    else:
        walk.ready = strand
    walk.last_ready = strand


def _branch(walk: Walk, op: Op, key: int, first: int, end: int, strands: Recycler) -> int:
    """Give the running strand a child that runs the ops after `op`, for the rounds from `first` to `end`."""
    strand = cython.cast(cython.pointer[Strand], acquire(strands))
    strand.parent = walk.ready
    strand.parent.pending += 1
    strand.pending = 0
    strand.op = strand.first_op = op + 1
    strand.rounds_key = derive(key, 1)
    strand.round = first
    strand.end_round = end
    strand.key = derive(strand.rounds_key, first)
    _make_ready(walk, strand)
    return 0


def _end_round(walk: Walk, strand: Strand, strands: Recycler) -> None:
    strand.round += 1
    if strand.round < strand.end_round and not walk.failed:
        strand.op = strand.first_op
        strand.key = derive(strand.rounds_key, strand.round)
    else:
        walk.ready = strand.next_ready
        resume(walk, strand.parent, True)
        recycle(strands, strand)
