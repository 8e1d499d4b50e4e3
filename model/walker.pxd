from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.draws cimport derive
from tailtwin.model.memory cimport Recycler
from tailtwin.model.program cimport (
    BLOCKED, CALL, FINISHED, NOTHING_YET, OP_AWAIT, OP_CALL, OP_END, OP_WAIT, OP_WORK, WAIT, WORK,
    Action, Op, Strand, Walk,
)
from tailtwin.model.sampler cimport draw

cdef int steer(Walk* walk, Op* op, Action* action, Recycler* strands) except -1 nogil
cdef bint has_need(Walk* walk, Recycler* strands) noexcept nogil
cdef int arrive_at_join(Walk* walk, int64_t arrivals, Recycler* strands) except -1 nogil

cdef int _play(Walk* walk, Op* op, Action* action, Recycler* strands) except -1 nogil
cdef int _branch(
    Walk* walk, Op* op, uint64_t key, int64_t first, int64_t end, Recycler* strands
) except -1 nogil
cdef void _end_round(Walk* walk, Strand* strand, Recycler* strands) noexcept nogil


cdef inline void begin_walk(Walk* walk, Op* ops, uint64_t key, uint64_t request_key) noexcept nogil:
    walk.request_key, walk.failed, walk.ready = request_key, False, NULL
    walk.body.op, walk.body.key, walk.body.parent, walk.body.pending = ops, key, NULL, 0
    make_ready(walk, walk.body)


cdef inline int next_need(Walk* walk, Action* action, Recycler* strands) except -1 nogil:
    """Run until the world is needed. Returns a `Need`, whose details are in `action`."""
    cdef Strand* strand
    cdef Op* op
    cdef int need
    while walk.ready:
        strand = walk.ready
        op = strand.op
        strand.op = op + 1
        if op.code == OP_END and not strand.parent:
            return FINISHED
        if op.code == OP_AWAIT:
            if strand.pending:
                strand.blocked, walk.ready = True, strand.next_ready
        elif walk.failed or op.code not in (OP_WORK, OP_WAIT, OP_CALL):
            need = steer(walk, op, action, strands)
            if need != NOTHING_YET:
                return need
        else:
            action.waiter, action.key = strand, derive(strand.key, op.salt)
            if op.code == OP_CALL:
                strand.pending += not op.detach
                action.subject, action.detach, action.gateway = op.subject, op.detach, op.gateway
                return CALL
            strand.pending += op.code == OP_WAIT
            action.amount_ns = draw(op.amount, action.key)
            return WAIT if op.code == OP_WAIT else WORK
    return BLOCKED


cdef inline void resume(Walk* walk, Strand* strand, bint succeeded) noexcept nogil:
    """One of a strand's waits, calls or branches has ended."""
    walk.failed |= not succeeded
    strand.pending -= 1
    if strand.blocked and not strand.pending:
        make_ready(walk, strand)


cdef inline void make_ready(Walk* walk, Strand* strand) noexcept nogil:
    strand.blocked, strand.next_ready = False, NULL
    if walk.ready:
        walk.last_ready.next_ready = strand
    else:
        walk.ready = strand
    walk.last_ready = strand
