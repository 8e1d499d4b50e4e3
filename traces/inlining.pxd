cimport cython
from libc.stdint cimport int64_t

from tailtwin.traces.activity cimport Activity
from tailtwin.traces.tree cimport Node, Rank, Tree


# An activity before it has its final times. The subject of a call is the callee's node.
cdef struct Piece:
    Activity activity[1]
    int client  # of a call: the piece of the client span around it, or NO_NODE
    int carried  # of a client span: how many calls it carries
    int64_t covered_ns  # of a client span: how far its calls have been stretched
    int64_t last_end_ns  # of a client span: that of its calls


@cython.final
cdef class Inliner:
    cdef Tree tree
    cdef object arena
    cdef Piece* pieces
    cdef int count
    cdef int* pending
    cdef int64_t* middles_ns  # by rank: the earliest middle of a call or a wait from there on
    cdef int activities_of(self, int entry, Activity* activities) noexcept

    cdef void _collect(self, int entry) noexcept
    cdef int _add(self, int verb, int64_t start_ns, int64_t end_ns, int subject, int client) noexcept
    cdef void _sort(self) noexcept
    cdef void _adopt(self) noexcept
    cdef void _stretch(self) noexcept
    cdef void _drop_wrappers(self) noexcept
    cdef int _write(self, Activity* activities) noexcept
    cdef void _settle_work(self, Activity* activities, int count) noexcept
    cdef int64_t _sent_ns(self, Activity* activity) noexcept
    cdef Piece* _ranked(self, int at) noexcept
