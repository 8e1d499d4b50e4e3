from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Arena, Recycler
from tailtwin.policies.dispatcher cimport Dispatcher
from tailtwin.policies.inputs cimport Input, InputKind
from tailtwin.policies.records cimport CallRecord, Order
from tailtwin.policies.table cimport CallTable
from tailtwin.policies.tally cimport Tally
from tailtwin.policies.transcript cimport Transcript
from tailtwin.real.calls cimport Call
from tailtwin.real.hub cimport Peer, Role
from tailtwin.real.messages cimport Message


cdef class Engine(Role):
    cdef readonly Dispatcher dispatcher
    cdef readonly Tally tally
    cdef readonly Transcript transcript
    cdef public Peer gateway  # the link to it that takes relayed calls
    cdef Peer mid_tier  # it is posted NULL when its threads are to be switched
    cdef object listener
    cdef Arena arena
    cdef Recycler calls[1]
    cdef CallTable relayed  # the calls that have gone to the gateway
    cdef void** workers  # peers, by the dispatcher's numbers
    cdef int worker_capacity
    cdef int node
    cdef int function_count
    cdef bint local_calls
    cdef int max_queue
    cdef readonly int64_t calls_in_flight
    cdef readonly int64_t external_calls
    cdef readonly int64_t internal_calls
    cdef Input input[1]
    cdef Message* result  # of the call whose completion is in hand

    cdef bint hear(self, Peer peer, Message* message) except -1 nogil
    cdef int lose(self, Peer peer) except -1 nogil
    cdef int expire(self) except -1 nogil

    cdef bint _hear_gateway(self, Peer gateway, Message* message) except -1 nogil
    cdef bint _on_internal_call(self, Peer worker, Message* message) except -1 nogil
    cdef bint _on_finish(self, Peer worker, Message* message) except -1 nogil
    cdef int _report_traceback(self, int function, Message* answer) except -1 nogil
    cdef bint _on_ready(self, Peer worker) except -1 nogil
    cdef CallRecord* _running_on(self, Peer worker, unsigned int call) noexcept nogil
    cdef Call* _keep(self, Peer caller, Message* message) except NULL nogil
    cdef int _relay(self, Call* call) except -1 nogil
    cdef int _tell(self, InputKind kind, int subject) except -1 nogil
    cdef int _obey(self) except -1 nogil
    cdef inline Message _job_of(self, CallRecord* record) noexcept nogil
    cdef int _start(self, Order* order) except -1 nogil
    cdef int _answer(self, Order* order) except -1 nogil
    cdef int _manage(self, Order* order) except -1 nogil
