"""The rarer halves of the inline functions in the .pxd."""

from tailtwin.model.memory cimport recycle
from tailtwin.sim.messages cimport Task
from tailtwin.sim.records cimport Request, World


cdef int end_request(World* world, Request* request) except -1 nogil:
    while request.joins:
        count = request.joins
        request.joins = count.next
        recycle(world.joins, count)
    cdef bint measured = request.measured
    recycle(world.requests, request)
    world.backlog -= 1
    world.tally.open -= measured
    if world.on_settled and measured and not world.tally.open:
        _settle(world)
    return 0


cdef int _settle(World* world) except -1 with gil:
    (<object>world.on_settled)()
    return 0


cdef int copy_payload(World* world, Task* source, Task* target) except -1 nogil:
    with gil:
        (<dict>world.payloads)[<size_t>target] = (<dict>world.payloads)[<size_t>source]
    target.has_payload = True
    return 0


cdef int drop_payload(World* world, Task* task) except -1 nogil:
    with gil:
        del (<dict>world.payloads)[<size_t>task]
    task.has_payload = False
    return 0
