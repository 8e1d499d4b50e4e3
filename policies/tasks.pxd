# What the executors of one node share. Like the dispatcher's records, these hold no pointers.

from libc.stdint cimport int64_t, uint64_t

from tailtwin.policies.mean cimport Mean, add_sample
from tailtwin.policies.records cimport Queue


cdef enum TaskState:
    FREE
    WAITING  # in a queue of `core`
    HELD  # by `core`, which has taken it or is still filling it in


cdef enum TaskKind:
    BEGIN  # run a call until it first waits
    REPLY  # the same record on its way back: the caller's continuation
    RESUME  # a continuation of `parent` for any other reason, such as the end of a wait


# Beside each task lies a copy of its `CallRecord`, which has its rank and its links in the queue.
cdef struct TaskRecord:
    TaskState state
    TaskKind kind
    int core
    int home  # the core whose dispatcher has the call
    int call  # its record there
    int parent  # the task of the call that waits for it
    int64_t parent_number
    int64_t number  # tells it from earlier tasks in the same place
    uint64_t handle  # the driver's own, on the core that runs it
    int64_t expected_ns  # what it adds to its queue
    int64_t own_ns  # what its call's tasks have taken so far
    int64_t callees_ns  # the same, of the calls that have replied to it, and of theirs
    bint pinned  # no other core may take it
    bint fused
    bint cancelled
    bint orphaned  # its home died, so nobody waits for it


cdef struct Executor:
    int index
    bint dispatches  # it is one of the dispatcher cores
    bint down
    bint busy
    bint summoned  # it has been woken to steal, and has not yet looked
    int queued
    int unpinned  # of those
    int running  # the task of the call whose code it is in
    Queue calls[1]
    Queue pinned[1]
    int64_t started_ns  # of the task that it is busy with
    int64_t busy_until_ns  # as far as can be expected
    int64_t queued_ns
    char apart[56]  # keeps the next core's off its cache line


# What has been learned of a function.
cdef struct Timings:
    Mean first_ns[1]  # of the task that begins a call
    Mean later_ns[1]  # of each continuation
    Mean own_ns[1]  # of all of a call's tasks
    Mean serial_ns[1]  # with its callees' too
    Mean latency_ns[1]  # of the requests that begin with it and are not fused


cdef struct Ledger:
    int64_t issued  # numbers for tasks, and for their turns in a queue
    int capacity
    int used  # no task beyond these has been touched
    int taken
    int unused  # linked through `parent`


cdef inline Queue* queue_for(Executor* core, TaskRecord* task) noexcept nogil:
    return &core.pinned[0] if task.pinned else &core.calls[0]


cdef inline bint is_idle(Executor* core) noexcept nogil:
    return not (core.busy or core.queued or core.down)


cdef inline int64_t idle_at_ns(Executor* core, int64_t now_ns) noexcept nogil:
    return max(now_ns, core.busy_until_ns) + core.queued_ns


cdef inline void learn(Mean* mean, int64_t sample_ns) noexcept nogil:
    """It forgets over a few hundred samples."""
    add_sample(mean, sample_ns, 1.0 / 256)
