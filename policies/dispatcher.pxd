cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.policies.concurrency cimport Concurrency
from tailtwin.policies.hooks cimport Hook
from tailtwin.policies.ordering cimport Ordering
from tailtwin.policies.pools cimport Pools
from tailtwin.policies.records cimport CallRecord, Order, OrderKind, Orders, Origin, Outcome, Pool
from tailtwin.policies.rules cimport Rules
from tailtwin.policies.switching cimport Switching
from tailtwin.policies.table cimport CallTable
from tailtwin.policies.threading cimport Threading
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
    cdef readonly Threading threading  # these two are None unless the node has a mid-tier
    cdef readonly Switching switching
    cdef uint64_t key
    cdef bint strict
    cdef bint shared  # the pools have one limit between them
    cdef bint sheds  # an executor's does not: its calls have their queueing still ahead
    cdef unsigned listening  # the hooks that any of its policies listens to
    cdef readonly int64_t inputs  # how many it has been told
    cdef int64_t received  # attempts, which numbers them
    cdef int64_t now_ns  # of the input in hand
    cdef int64_t wake_ns  # `expire` is due then, or NEVER
    cdef int64_t relaunch_ns  # when a pool's back-off next ends
    cdef Orders orders[1]

    # The inputs.
    cdef int arrive(self, Origin* origin, int64_t now_ns) except -1 nogil
    cdef int complete(self, int call, Outcome outcome, int64_t now_ns) except -1 nogil
    cdef int thread_ready(self, int thread, int64_t now_ns) except -1 nogil
    cdef int thread_lost(self, int thread, int64_t now_ns) except -1 nogil
    cdef int expire(self, int64_t now_ns) except -1 nogil
    cdef int swap(self, object policy, int64_t now_ns) except -1

    cdef inline void _begin(self, int64_t now_ns) noexcept nogil
    cdef inline int _receive(self, int call) except -1 nogil
    cdef inline void _enqueue(self, int call) noexcept nogil
    cdef inline int _dequeue(self, Pool* pool, int call) noexcept nogil
    cdef inline int _serve(self, int pool) except -1 nogil
    cdef inline bint _start_next(self, Pool* pool) except -1 nogil
    cdef inline bint _start(self, Pool* pool, int call) except -1 nogil
    cdef inline int _end(self, int call, Outcome outcome) except -1 nogil
    cdef int _serve_together(self) except -1 nogil
    cdef bint _may_start(self, int pool) except -1 nogil
    cdef int _retry(self, int call) except -1 nogil
    cdef int _on_timer(self, int call) except -1 nogil
    cdef int _set_timer(self, int call, int lane) except -1 nogil
    cdef bint _grow(self, int pool) except -1 nogil
    cdef int _launch(self, int pool) except -1 nogil
    cdef int _shrink(self, int pool) except -1 nogil
    cdef int _lose(self, int thread) except -1 nogil
    cdef int _refill(self, int pool) except -1 nogil
    cdef int _rethread(self) except -1 nogil
    cdef int _rank_again(self, Pool* pool) except -1 nogil
    cdef inline int _tell(self, Hook hook, CallRecord* call) except -1 nogil
    cdef inline Order* _order(self, OrderKind kind) except NULL nogil
    cdef int _widen_orders(self) except -1 nogil
