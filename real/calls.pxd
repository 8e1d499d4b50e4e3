# A call as a gateway or an engine keeps it, from when it is heard until it is answered.

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from tailtwin.model.memory cimport Recycler, acquire, enlarged, recycle
from tailtwin.policies.records cimport NONE, RUNNING, SHED, Origin, Outcome
from tailtwin.policies.table cimport CallTable
from tailtwin.real.hub cimport Peer
from tailtwin.real.marks cimport ENDED, HEARD, Marker, MarkKind
from tailtwin.real.messages cimport DETACHED, WAS_SHED, Header, Message, make_answer


cdef struct Call:
    Message message[1]  # as it came, with a payload of its own
    void* caller  # a `Peer`


cdef inline void _count_held(Peer caller, int64_t size_bytes) noexcept nogil:
    caller.role.hub.held_bytes += size_bytes


cdef inline void mark_call(Call* call, MarkKind kind) noexcept nogil:
    if (<Peer>call.caller).role.hub.marker:
        (<Marker>(<Peer>call.caller).role.hub.marker).mark(kind, call.message.header)


cdef inline Call* keep_call(Recycler* calls, Peer caller, Message* message) except NULL nogil:
    cdef Call* call = <Call*>acquire(calls)
    cdef size_t size_bytes = message.header.size_bytes
    call.message.header[0], call.message.payload, call.caller = message.header[0], NULL, <void*>caller
    if size_bytes:
        call.message.payload = <char*>memcpy(enlarged(NULL, size_bytes), message.payload, size_bytes)
    caller.references += 1
    _count_held(caller, size_bytes)
    mark_call(call, HEARD)
    return call


cdef inline int end_call(Recycler* calls, Call* call, Outcome outcome, Message* result) except -1 nogil:
    """Answer its caller, with the payload of `result` if there is one."""
    cdef Message answer
    cdef void* caller = call.caller
    cdef Header* header = call.message.header
    make_answer(&answer, header.tag, outcome, header.flags & WAS_SHED | (WAS_SHED if outcome == SHED else 0))
    answer.header.key = header.key
    mark_call(call, ENDED)
    if result:
        answer.header.size_bytes, answer.payload = result.header.size_bytes, result.payload
        answer.header.flags |= result.header.flags & WAS_SHED
    if not header.flags & DETACHED:
        (<Peer>caller).post(&answer)
    _count_held(<Peer>caller, -<int64_t>header.size_bytes)
    free(<void*>call.message.payload)
    recycle(calls, call)
    return (<Peer>caller).drop_reference()


cdef inline int refuse(Peer caller, Header* header, Outcome outcome) except -1 nogil:
    """Answer a call that is not kept."""
    cdef Message answer
    make_answer(&answer, header.tag, outcome, WAS_SHED if outcome == SHED else 0)
    return 0 if header.flags & DETACHED else caller.post(&answer)


cdef inline void fill_origin(Origin* origin, Call* call) noexcept nogil:
    cdef Header* header = call.message.header
    origin.tag, origin.function, origin.request = <size_t>call, header.function, header.request
    origin.request_started_ns, origin.deadline_ns = header.request_started_ns, header.deadline_ns
    origin.parent, origin.parent_id, origin.parent_function = NONE, 0, header.parent_function


cdef inline Call* tagged(uint64_t tag) noexcept nogil:
    return <Call*><size_t>tag


cdef inline bint is_running_on(CallTable table, uint64_t index, int host) noexcept nogil:
    """Whether an index that came from a peer is that of a call which the peer was sent."""
    if index >= <uint64_t>table.capacity:
        return False
    return table.records[index].state == RUNNING and table.records[index].host == host
