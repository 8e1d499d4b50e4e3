# The dispatcher's state. Records refer to each other by index and hold no pointers, so a table of them
# can be moved, or mapped into several processes.

from libc.stdint cimport int64_t, uint64_t

cdef enum:
    NONE = -1  # as an index
    NO_LIMIT = 1000000000


ctypedef int Outcome  # an int, so that it can index a tally

cdef enum:
    COMPLETED
    FAILED
    TIMED_OUT
    SHED
    PENDING


cdef enum CallState:
    UNUSED
    QUEUED
    RUNNING
    ABANDONED  # it timed out, but its worker has not yet given it up
    BACKING_OFF  # a retry that is not yet due


# What a caller says about its call.
cdef struct Origin:
    uint64_t tag  # the driver's own handle, which comes back in orders
    int64_t request
    int64_t request_started_ns
    int64_t deadline_ns
    int64_t parent_id
    int parent  # its record, if it runs on this node and waits for this call
    int parent_function
    int function


# One attempt at a call: an entry of the tracing log.
cdef struct CallRecord:
    Origin origin[1]
    int64_t id  # rises with each attempt that is received
    int64_t deadline_ns
    int64_t received_ns
    int64_t started_ns
    int64_t callees_queued_ns
    int64_t expires_ns
    double rank
    CallState state
    Outcome outcome
    int attempt
    int pool
    int host  # its thread, in a dispatcher; its node, in the gateway
    bint capped  # in the gateway: it counts toward the cap
    int child  # these three place it in a queue
    int sibling
    int before
    int lane  # these three place it among the timers
    int later
    int earlier


cdef struct Queue:
    int first
    int newest  # if it is still queued

# A service's workers on one node. A worker is a slot for one call; threads host the slots.
cdef struct Pool:
    int min_workers
    int max_workers
    int workers
    int running
    int queued
    int limit  # as the concurrency policy last gave it
    Queue queue[1]
    int threads
    int max_threads
    int per_thread  # workers that an event loop takes before the pool needs another
    int first_thread
    int idle_thread  # the top of a stack: the warmest is used first
    bint launching
    bint shares_threads  # they are event loops
    bint is_mid_tier  # its one thread stands for all that the threading policy gives it
    int most_slots  # then: the service's own bound on its workers
    int crashes  # threads lost in a row that had completed nothing
    int64_t launch_after_ns


cdef struct WorkerThread:
    int pool
    bint ready
    int calls
    int64_t completed_ns  # when it last completed one; -1 if never
    int next_idle
    int next
    int previous


cdef struct FunctionRule:
    int pool  # NONE if the node lacks the function
    int retries
    int timeout_lane
    bint has_deadline  # the timeout is its own, not the guard against code that hangs
    int backoff_lane


# Timers of one length. They expire in the order in which they were set, so a list keeps them sorted.
cdef struct Lane:
    int64_t length_ns
    int first
    int last


cdef enum OrderKind:
    START  # send `call` to `thread`
    ANSWER  # tell the caller of `tag` its `outcome`
    RETRY  # an attempt ended with `outcome`, and another will follow
    LAUNCH  # start `thread` for `pool`, and report with `thread_ready`
    RETIRE  # end `thread`, which is idle
    CANCEL  # ask `thread` to give up `call`, and to report it complete
    KILL  # end `thread` at once; nothing more may be reported of it
    SWITCH  # give the mid-tier the threads that `switching` now has


cdef struct Order:
    uint64_t tag
    int64_t latency_ns
    OrderKind kind
    Outcome outcome
    int call
    int thread
    int pool


# Those from `next` up to `count` are for the driver to carry out, in turn.
cdef struct Orders:
    Order* items
    int next
    int count
    int capacity


# What the gateway knows of a node.
cdef struct NodeLoad:
    int index
    int in_flight
    int cores


ctypedef NodeLoad** NodeLoads


# The nodes that have a function.
cdef struct Candidates:
    int count
    NodeLoads nodes


cdef inline void copy_origin(Origin* target, Origin* source) noexcept nogil:
    """Field by field: a wide copy of what was just written in parts stalls the processor."""
    target.tag, target.request = source.tag, source.request
    target.request_started_ns, target.deadline_ns = source.request_started_ns, source.deadline_ns
    target.parent_id, target.parent = source.parent_id, source.parent
    target.parent_function, target.function = source.parent_function, source.function
