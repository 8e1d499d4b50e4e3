from tailtwin.model.recorder cimport QUEUE, AttemptRow
from tailtwin.sim.messages cimport Task, Thread
from tailtwin.sim.meters cimport Meter, Trail, move_trail
from tailtwin.sim.records cimport Call, Node, world_of


# An executor is an engine and a worker in one thread, so to both of them it is a node of its own.
cdef struct Seat:
    Node node[1]
    void* scheduler
    Thread* peers  # all of the node's executors, by core
    Task turn[1]  # in its inbox, this stands for whatever the table has for it
    bint turn_is_due
    bint deferred  # the turn has let the network go first
    Call* answering  # whose reply it has just taken


cdef inline Seat* seat_of(Thread* thread) noexcept nogil:
    return <Seat*>thread.node


# For the recorder: a task joins one of the table's queues, and leaves it.

cdef inline void trace_parking(Task* task) noexcept nogil:
    if task.trail:
        move_trail(<Trail*>task.trail, NULL, QUEUE)


cdef inline void trace_taking(Thread* thread, Task* task) noexcept nogil:
    if task.trail:
        move_trail(<Trail*>task.trail, thread, QUEUE)


cdef inline void trace_host(Thread* thread, Call* call) noexcept nogil:
    """Only now is it known which executor runs a call."""
    if call.attempt:
        (<AttemptRow*>call.attempt).thread = (<Meter*>thread.runner.meter).number
        (<AttemptRow*>call.attempt).dispatched_ns = world_of(thread).clock.now_ns
