"""Joins an engine to any number of gateways on other hosts, and looks to it like just one.

Each gateway numbers the functions in its own way and has its own clock, so calls are translated here. A
request's number names its gateway, and what is relayed for it goes there, where its joins are counted.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from tailtwin.model.draws cimport NEVER
from tailtwin.model.memory cimport Arena, enlarged
from tailtwin.policies.records cimport FAILED, NONE
from tailtwin.real.calls cimport refuse
from tailtwin.real.hub cimport Peer, Role
from tailtwin.real.messages cimport ANSWER_MESSAGE, CALL_MESSAGE, Header, Message, make_answer

cdef enum:
    SERIAL_BITS = 40

GATEWAY_ID_BITS = 62 - SERIAL_BITS


def first_request(int64_t gateway_id):
    return gateway_id << SERIAL_BITS


# From one side's numbers for the functions to the other's; NONE where that lacks one.
cdef struct Numbers:
    int* of
    unsigned int count


@cython.final
cdef class Uplink(Peer):
    """One connection from a gateway."""

    cdef Arena arena
    cdef Numbers inward
    cdef Numbers outward
    cdef int64_t gateway_id
    cdef public int64_t offset_ns  # our clock, less the gateway's
    cdef readonly int carrying  # relayed calls

    def __init__(self, gateway_id, theirs, ours):
        """`theirs` and `ours` are the functions' names, in order."""
        self.gateway_id, self.arena = gateway_id, Arena()
        self.inward, self.outward = self._numbers(theirs, ours), self._numbers(ours, theirs)

    cdef Numbers _numbers(self, list source, list target):
        cdef Numbers numbers = Numbers(<int*>self.arena.take(len(source) * sizeof(int)), len(source))
        index_of = {name: index for index, name in enumerate(target)}
        for index, name in enumerate(source):
            numbers.of[index] = index_of.get(name, NONE)
        return numbers


cdef inline int _number_of(unsigned int function, Numbers numbers) noexcept nogil:
    return numbers.of[function] if function < numbers.count else NONE


cdef bint _translate(Header* call, Numbers numbers, int64_t offset_ns) noexcept nogil:
    """Returns whether the other side has the function."""
    call.function = _number_of(call.function, numbers)
    if call.parent_function != NONE:  # NONE would make it a client's call, so a stranger becomes the callee.
        parent = _number_of(call.parent_function, numbers)
        call.parent_function = call.function if parent == NONE else parent
    call.request_started_ns += offset_ns
    call.deadline_ns += offset_ns if call.deadline_ns != NEVER else 0
    return call.function != NONE


@cython.final
cdef class _Switch(Peer):
    """What the engine takes for its gateway."""

    cdef int post(self, Message* message) except -1 nogil:
        return (<Uplinks>self.role).relay(message)


@cython.final
cdef class Uplinks(Role):
    cdef Role engine
    cdef _Switch switch
    cdef list kept
    cdef void** links  # that take relayed calls
    cdef int link_count
    cdef void** carriers  # the link that has each relayed call, by its tag
    cdef size_t capacity

    def __init__(self, engine):
        self.engine, self.hub, self.switch = engine, engine.hub, _Switch()
        self.switch.role, engine.gateway = self, self.switch

    def __dealloc__(self):
        free(self.links)
        free(self.carriers)

    def relay_through(self, list links):
        """Under the lock."""
        self.links = <void**>enlarged(self.links, (len(links) + 1) * sizeof(void*))
        self.kept, self.link_count = links, len(links)
        for index, link in enumerate(links):
            self.links[index] = <void*><Uplink?>link

    cdef bint hear(self, Peer peer, Message* message) except -1 nogil:
        cdef uint64_t tag = message.header.tag
        if message.header.kind == CALL_MESSAGE:
            if _translate(message.header, (<Uplink>peer).inward, (<Uplink>peer).offset_ns):
                return self.engine.hear(peer, message)
            refuse(peer, message.header, FAILED)
            return True
        if message.header.kind != ANSWER_MESSAGE or tag >= self.capacity or self.carriers[tag] != <void*>peer:
            return False
        self.carriers[tag] = NULL
        (<Uplink>peer).carrying = (<Uplink>peer).carrying - 1
        return self.engine.hear(self.switch, message)

    cdef int lose(self, Peer peer) except -1 nogil:
        """What it sent runs on, unanswered. What it carried fails."""
        cdef size_t tag
        for tag in range(self.capacity):
            if self.carriers[tag] == <void*>peer:
                self.carriers[tag] = NULL
                self._fail(tag)
        (<Uplink>peer).carrying = 0
        return 0

    cdef int relay(self, Message* message) except -1 nogil:
        cdef size_t tag = message.header.tag
        cdef void* link = self._link_for(message.header.request >> SERIAL_BITS)
        if not link or not _translate(message.header, (<Uplink>link).outward, -(<Uplink>link).offset_ns):
            return self._fail(tag)
        if tag >= self.capacity:
            self.carriers = <void**>enlarged(self.carriers, (2 * tag + 16) * sizeof(void*))
            memset(self.carriers + self.capacity, 0, (2 * tag + 16 - self.capacity) * sizeof(void*))
            self.capacity = 2 * tag + 16
        self.carriers[tag] = link
        (<Uplink>link).carrying = (<Uplink>link).carrying + 1
        return (<Uplink>link).post(message)

    cdef void* _link_for(self, int64_t gateway_id) noexcept nogil:
        """That gateway's, or else any; and of those, one of this thread's own."""
        cdef void* best = NULL
        cdef int index, merit, best_merit = -1
        for index in range(self.link_count):
            link = self.links[index]
            merit = 2 * ((<Uplink>link).gateway_id == gateway_id)
            merit += <void*>(<Uplink>link).thread == self.hub.holder
            if merit > best_merit and not (<Uplink>link).closed:
                best, best_merit = link, merit
        return best

    cdef int _fail(self, uint64_t tag) except -1 nogil:
        cdef Message answer
        make_answer(&answer, tag, FAILED, 0)
        self.engine.hear(self.switch, &answer)
        return 0
