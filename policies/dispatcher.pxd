cimport cython
from libc.stdint cimport int64_t

from tailtwin.policies.concurrency cimport Concurrency
from tailtwin.policies.hooks cimport Hook
from tailtwin.policies.ordering cimport Ordering
from tailtwin.policies.pools cimport Pools
from tailtwin.policies.records cimport CallRecord, Order, OrderKind, Orders, Origin, Outcome
from tailtwin.policies.rules cimport Rules
from tailtwin.policies.table cimport CallTable
from tailtwin.policies.timers cimport Timers
from tailtwin.policies.views cimport View


@cython.final
cdef class Dispatcher:
    cdef Rules rules
    cdef CallTable calls
    cdef Pools pools
    cdef Timers timers
    cdef readonly View view
    cdef readonly Concurrency concurrency
    cdef readonly Ordering ordering
    cdef bint strict
    cdef readonly int64_t inputs  # how many it has been told
    cdef int64_t received  # attempts, which numbers them
    cdef int64_t now_ns  # of the input in hand
    cdef int64_t wake_ns  # `expire` is due then, or NEVER
    cdef Orders orders[1]

    # The inputs.
    cdef int arrive(self, Origin* origin, int64_t now_ns) except -1 nogil
    cdef int complete(self, int call, Outcome outcome, int64_t now_ns) except -1 nogil
    cdef int thread_ready(self, int thread, int64_t now_ns) except -1 nogil
    cdef int expire(self, int64_t now_ns) except -1 nogil

    cdef inline void _begin(self, int64_t now_ns) noexcept nogil
    cdef inline int _enqueue(self, int call) except -1 nogil
    cdef inline void _dequeue(self, int call) noexcept nogil
    cdef inline int _serve(self, int pool) except -1 nogil
    cdef inline bint _start_first(self, int pool) except -1 nogil
    cdef bint _grow(self, int pool) except -1 nogil
    cdef int _shrink(self, int pool) except -1 nogil
    cdef inline int _end(self, int call, Outcome outcome) except -1 nogil
    cdef int _retry(self, int call) except -1 nogil
    cdef int _time_out(self, int call) except -1 nogil
    cdef inline int _tell(self, Hook hook, CallRecord* call) except -1 nogil
    cdef inline Order* _order(self, OrderKind kind) except NULL nogil
