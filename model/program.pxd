# A function's steps as a small program, and the state of one walk through it.
# A field declared `Record name[1]` is held in place and reads as a pointer, here and in every other record.

from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.bodies cimport OwnBodies
from tailtwin.model.sampler cimport Sampler


cdef enum Code:
    OP_WORK
    OP_WAIT
    OP_CALL
    OP_AWAIT  # block until the strand's waits, calls and branches have ended
    OP_BRANCH  # run the following ops as a new strand, `amount` times, and go on at `jump`
    OP_JOIN  # as OP_BRANCH, but only for every `count`th arrival of the request
    OP_CHANCE  # go on with the probability `chance`, or else at `jump`
    OP_JUMP
    OP_END
    OP_PICK  # go to the recorded body that the key names
    OP_PLAY  # take the next step of that body


cdef struct Op:
    Code code
    int jump  # counted from this op
    int subject  # the function of a call; the number of a join
    int count
    bint detach
    bint gateway
    bint together
    uint64_t salt
    double chance
    Sampler amount[1]
    OwnBodies* bodies


cdef struct FunctionPlan:
    Op* ops  # NULL if the function has a handler
    double error_rate
    Sampler input_bytes[1]
    Sampler output_bytes[1]


cdef struct KindPlan:
    int count
    int* functions


# One line of control in a call: its body, a parallel branch or the rounds of a repeat.
cdef struct Strand:
    Strand* next_ready
    Strand* parent
    Op* op
    uint64_t key
    int pending  # waits, calls and branches that have not ended
    bint blocked
    Op* first_op
    uint64_t rounds_key
    int64_t round
    int64_t end_round
    int64_t step  # the next on the tape
    int64_t owed_ns  # what its last own time has left to wait


cdef struct Walk:
    Strand* ready  # the first is the one that runs
    Strand* last_ready
    uint64_t request_key
    bint failed
    Strand body[1]


cdef enum Need:
    WORK  # use a core for `amount_ns`
    WAIT  # resume `waiter` after `amount_ns`
    CALL  # call `subject`, and resume `waiter` with the outcome unless detached
    JOIN  # count an arrival at the join `subject`, and tell `arrive_at_join`
    BLOCKED  # nothing, until something is resumed
    FINISHED
    NOTHING_YET  # only within the walker


# What a walk needs from its world next.
cdef struct Action:
    void* waiter
    int64_t amount_ns
    uint64_t key
    int subject
    bint detach
    bint gateway
