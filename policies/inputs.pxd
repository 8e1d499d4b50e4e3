# What a dispatcher is told, as a record, so that it can be kept and told again.

from libc.stdint cimport int64_t

from tailtwin.policies.dispatcher cimport Dispatcher
from tailtwin.policies.records cimport Origin, Outcome


cdef enum InputKind:
    ARRIVE
    COMPLETE
    THREAD_READY
    THREAD_LOST
    EXPIRE


cdef struct Input:
    InputKind kind
    int subject  # a call or a thread
    Outcome outcome
    int64_t now_ns
    Origin origin[1]


cdef inline int tell(Dispatcher dispatcher, Input* told) except -1 nogil:
    if told.kind == ARRIVE:
        return dispatcher.arrive(told.origin, told.now_ns)
    if told.kind == COMPLETE:
        return dispatcher.complete(told.subject, told.outcome, told.now_ns)
    if told.kind == THREAD_READY:
        return dispatcher.thread_ready(told.subject, told.now_ns)
    if told.kind == THREAD_LOST:
        return dispatcher.thread_lost(told.subject, told.now_ns)
    return dispatcher.expire(told.now_ns)
