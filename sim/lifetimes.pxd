# Making and ending the records of a request. These are on the path of every call, so they are inline.

cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.draws cimport FOR_INPUT, NEVER, derive
from tailtwin.model.histogram cimport Histogram, record
from tailtwin.model.memory cimport Arena, acquire, recycle
from tailtwin.model.sampler cimport draw
from tailtwin.policies.records cimport NONE
from tailtwin.sim.messages cimport Task
from tailtwin.sim.records cimport Call, Job, Request, World, tag_of
from tailtwin.sim.tracing cimport trace_answer

cdef int end_request(World* world, Request* request) except -1 nogil
cdef int copy_payload(World* world, Task* source, Task* target) except -1 nogil
cdef int drop_payload(World* world, Task* task) except -1 nogil


cdef inline Call* new_call(World* world, Request* request, int function, uint64_t key) except NULL nogil:
    """A client's call; a worker goes on to say who the caller is."""
    cdef Call* call = <Call*>acquire(world.calls)
    request.references += 1
    call.request = request
    call.key = key
    call.task.key = ~key
    call.task.size_bytes = draw(world.functions[function].input_bytes, derive(key, FOR_INPUT))
    call.task.has_payload = call.detached = call.via_gateway = False
    call.caller = NULL
    call.gateway_thread = NULL
    call.origin.tag = tag_of(call)
    call.origin.request = request.number
    call.origin.request_started_ns = request.due_ns
    call.origin.deadline_ns = NEVER
    call.origin.parent = call.origin.parent_function = NONE
    call.origin.function = function
    return call


cdef inline int release(World* world, Request* request) except -1 nogil:
    request.references -= 1
    return 0 if request.references else end_request(world, request)


cdef inline int end_call(World* world, Call* call) except -1 nogil:
    cdef Request* request = call.request
    if cython.unlikely(call.attempt):
        trace_answer(world, call)
    if cython.unlikely(call.task.has_payload):
        drop_payload(world, call.task)
    recycle(world.calls, call)
    return release(world, request)


cdef inline int end_job(World* world, Job* job) except -1 nogil:
    if cython.unlikely(job.task.has_payload):
        drop_payload(world, job.task)
    recycle(world.jobs, job)
    return release(world, job.request)


cdef inline int record_latency(World* world, Histogram** histogram, int64_t latency_ns) except -1 nogil:
    if cython.unlikely(not histogram[0]):
        histogram[0] = <Histogram*>(<Arena>world.arena).take(sizeof(Histogram))
    record(histogram[0], latency_ns)
    return 0
