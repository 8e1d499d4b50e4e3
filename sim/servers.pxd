from tailtwin.sim.messages cimport Task, Thread
from tailtwin.sim.records cimport Call, Node

cdef Thread* server_of(Node* node, int pool) noexcept nogil
cdef Thread* server_for(Node* node, Call* call) noexcept nogil
cdef int call_directly(Thread* worker, Call* call) except -1 nogil
cdef int answer_directly(Thread* server, Call* call) except -1 nogil
