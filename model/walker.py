"""Walks one call through its function's program. It has no clock: it says what it needs, and is resumed.

When a call that it waited for fails, a walk starts nothing more, waits for what is under way, and fails.
The steps that every call takes are inline, in `walker.pxd`.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.bodies import (
    CALL_STEP,
    DETACH_STEP,
    END_STEP,
    FORK_STEP,
    OWN_STEP,
    VERB_BITS,
    WAIT_STEP,
    body_named,
    callee_key,
)
from cython.cimports.tailtwin.model.draws import FIRST_STEP, FOR_JOINS, derive, fraction
from cython.cimports.tailtwin.model.memory import Recycler, acquire, recycle
from cython.cimports.tailtwin.model.program import (
    CALL,
    JOIN,
    NOTHING_YET,
    OP_BRANCH,
    OP_CHANCE,
    OP_END,
    OP_JOIN,
    OP_JUMP,
    OP_PICK,
    OP_PLAY,
    WAIT,
    WORK,
    Action,
    Op,
    Strand,
    Walk,
)
from cython.cimports.tailtwin.model.sampler import draw, rounded
from cython.cimports.tailtwin.model.walker import make_ready, resume


def steer(walk: Walk, op: Op, action: Action, strands: Recycler) -> int:
    """The rest of `next_need`: the ops that choose what comes next, and all those of a failed walk."""
    strand = walk.ready
    if op.code == OP_END:
        _end_round(walk, strand, strands)
    elif walk.failed or op.code == OP_JUMP:
        strand.op = op + max(1, op.jump)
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
    elif op.code == OP_PICK:
        strand.step, strand.owed_ns = op.bodies.every.first_step[body_named(op.bodies, strand.key)], 0
    elif op.code == OP_PLAY:
        return _play(walk, op, action, strands)
    return NOTHING_YET


def has_need(walk: Walk, strands: Recycler) -> bool:
    """Of a walk that was blocked: wind up the branches that have ended, and say if more is to be done."""
    while walk.ready:
        strand = walk.ready
        if strand.op.code != OP_END or not strand.parent:
            return True
        _end_round(walk, strand, strands)
    return False


def arrive_at_join(walk: Walk, arrivals: int, strands: Recycler) -> int:
    """Answer a JOIN with the request's arrivals at it so far, this one included."""
    op = walk.ready.op - 1
    walk.ready.op = op + op.jump
    if arrivals % op.count == 0:
        # Which call comes last depends on timing, so the draws beyond the join hang on the request alone.
        key = derive(derive(walk.request_key, FOR_JOINS), op.subject)
        _branch(walk, op, key, arrivals, arrivals + 1, strands)
    return 0


def _play(walk: Walk, op: Op, action: Action, strands: Recycler) -> int:
    """The op before this one awaits, and so comes back here. Those after it end the strand."""
    strand, own = walk.ready, op.bodies
    strand.op = op - 1
    action.waiter, action.key = strand, derive(strand.key, FIRST_STEP + strand.step)
    if strand.owed_ns:
        action.amount_ns, strand.owed_ns = strand.owed_ns, 0
        strand.pending += 1
        return WAIT
    verb, amount = own.every.steps[strand.step] % (1 << VERB_BITS), own.every.steps[strand.step] >> VERB_BITS
    strand.step += 1
    if verb == OWN_STEP:
        action.amount_ns = rounded(amount * own.scale * own.cpu_share)
        strand.owed_ns = rounded(amount * own.scale) - action.amount_ns
        return WORK if action.amount_ns else NOTHING_YET
    if verb in (CALL_STEP, DETACH_STEP):
        action.subject = own.every.function[own.every.pool[amount]]
        action.key = callee_key(own.every, amount, action.key)
        action.detach, action.gateway = bool(verb == DETACH_STEP), False
        strand.pending += not action.detach
        return CALL
    if verb == WAIT_STEP:
        strand.owed_ns = rounded(amount * own.scale)
    elif verb == FORK_STEP:
        _branch(walk, op - 1, action.key, 0, 1, strands)
        walk.last_ready.step, walk.last_ready.owed_ns = strand.step, 0
        strand.op, strand.step = op, strand.step + amount
    elif verb == END_STEP:
        strand.op = op + 1
    return NOTHING_YET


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
    make_ready(walk, strand)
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
