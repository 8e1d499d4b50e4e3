cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.traces.collector cimport Columns, Span


# As the first members of `findings.Repair`.
cdef enum:
    DUPLICATE_SPAN
    SHARED_SPAN_ID
    REUSED_SPAN_ID
    OWN_PARENT
    PARENT_CYCLE
    MISSING_PARENT
    NO_ROOT
    SEVERAL_ROOTS
    NO_SERVICE
    NO_START
    NO_DURATION
    END_BEFORE_START
    UNDER_A_MILLISECOND
    STARTS_BEFORE_PARENT
    ENDS_AFTER_PARENT
    UNMARKED_ASYNC
    KIND_FROM_NAME
    KIND_FROM_CHILD
    ADOPTED_CALL
    ID_IN_OPERATION
    REPAIR_COUNT


cdef enum:
    NO_NODE = -1


cdef struct Node:
    Span span[1]
    int64_t recorded_ns  # its duration before any repair; NO_TIME if that was of no use
    int parent  # these three are nodes, or NO_NODE
    int first_child
    int next_sibling
    int visitor  # the node from which the search for cycles came here
    # Its role.
    int64_t offset_ns  # from its parent's start, with clock skew taken out
    int64_t length_ns  # cut to fit its parent, if that waits for it
    bint is_remote
    bint is_entry  # a call of a function begins here
    bint is_client  # its thread is waiting for another process
    bint is_detached  # an entry that its caller does not wait for
    bint is_carrier  # a client span that only carries calls which nobody waits for
    # Its place in the call that it is part of.
    int64_t began_ns
    int client  # the outermost client span around it
    int activity  # of an entry: the row of its caller's activity


# Something to be sorted by three keys.
cdef struct Rank:
    int64_t first
    int64_t second
    int64_t third
    int item


cdef inline void set_rank(Rank* rank, int64_t first, int64_t second, int64_t third, int item) noexcept:
    rank.first, rank.second, rank.third, rank.item = first, second, third, item


cdef void sort_ranks(Rank* ranks, int count) noexcept
cdef int count_below(Rank* ranks, int count, int64_t first) noexcept


@cython.final
cdef class Tree:
    cdef Columns table
    cdef object arena
    cdef Node* nodes  # the longest first, so that they win wherever ids clash
    cdef int count
    cdef int* downwards  # every node, parents first
    cdef int top_count  # they lead `downwards`
    cdef int sole_root  # or NO_NODE
    cdef Rank* ranks  # room for any stage to sort in
    cdef int64_t repairs[REPAIR_COUNT]
    cdef void load(self, const int* rows, int count) noexcept
    cdef void connect(self) noexcept
