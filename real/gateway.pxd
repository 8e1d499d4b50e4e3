from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Arena, Recycler
from tailtwin.policies.records cimport Outcome
from tailtwin.policies.router cimport Router
from tailtwin.policies.tally cimport Tally
from tailtwin.real.hub cimport Peer, Role
from tailtwin.real.joins cimport Joins
from tailtwin.real.messages cimport Message


# A node's connections, one to each of its I/O threads.
cdef struct Connections:
    void** peers
    int count
    int next
    bint is_serving


cdef class Gateway(Role):
    cdef readonly Router router
    cdef readonly Tally tally  # of its clients' calls, by function
    cdef Arena arena
    cdef Recycler calls[1]
    cdef Connections* nodes
    cdef dict node_peers
    cdef Joins joins  # for nodes that share no memory
    cdef int64_t first_request
    cdef int function_count
    cdef uint64_t requests_key
    cdef int64_t max_backlog
    cdef readonly int64_t offered
    cdef readonly int64_t calls_in_flight

    cdef bint hear(self, Peer peer, Message* message) except -1 nogil
    cdef int lose(self, Peer peer) except -1 nogil
    cdef int expire(self) except -1 nogil

    cdef int _on_call(self, Peer caller, Message* message) except -1 nogil
    cdef int _count_at_join(self, Peer node, Message* message) except -1 nogil
    cdef int _end(self, int index, Outcome outcome, Message* result) except -2 nogil
    cdef int _forward(self, int index) except -1 nogil
