# Threads, and the messages that they pass. Every actor of the simulated world is a thread that runs tasks.

from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.sampler cimport Sampler
from tailtwin.policies.spinning cimport Spinner
from tailtwin.sim.hardware cimport Runner
from tailtwin.sim.timeline cimport Alarm

ctypedef int (*Handler)(Thread* thread, Task* task) except -1 nogil


# One way for one kind of message: what it costs at each end and on the way, and who handles it.
cdef struct Route:
    Handler handler
    bint early  # no other thread sees what the handler does, so it runs first and its cost becomes a debt
    bint free  # all that follows is 0
    int64_t send_ns
    int64_t receive_ns
    int64_t handle_ns  # the receiver's own code
    int64_t epoll_ns  # once for each batch that the receiver drains
    int64_t doorbell_ns  # at each end, if the receiver sleeps
    int64_t inline_bytes
    int64_t overflow_ns
    double copy_ns_per_byte
    int64_t capacity_bytes
    double beyond_ns_per_byte
    double wire_ns_per_byte
    Sampler latency[1]


# Some CPU time, and what to do once it is spent. A message is a task that changes threads.
cdef struct Task:
    Task* next
    Handler run
    int64_t cost_ns
    void* trail  # of the leg that it is part of, if that is recorded
    Route* route
    Thread* to
    int64_t size_bytes
    int64_t delay_ns  # on the way, besides the route's latency
    uint64_t key  # for the route's latency
    Route* onward_route  # after a mailbox
    Thread* onward_to
    int64_t onward_bytes
    bint has_payload  # a handler's bytes, which the world keeps under the task's address
    Alarm alarm[1]


cdef struct Tasks:
    Task* first
    Task* last


cdef enum Activity:
    IDLE
    BUSY
    SPINNING


cdef enum Waiting:
    BLOCK
    POLL
    SPIN_THEN_BLOCK


cdef struct Thread:
    Runner runner[1]
    Activity activity
    Waiting waiting
    bint outside  # it stands for the clients, whose own costs are no part of the system
    Task* task  # whose burst is under way
    Tasks agenda[1]  # its own, which come before any message
    Tasks inbox[1]
    int unread
    int batch  # messages left of those that its last epoll found; -1 while it is in one
    int64_t spin_ns
    Spinner spinner[1]
    int64_t wait_began_ns
    int64_t turn_began_ns  # of its spin
    bint spun  # in this wait
    bint killed  # it reports nothing more
    void* world
    void* node  # NULL off the worker nodes
    Handler intercept  # of a mid-tier's socket, takes its messages; of its thread, its jobs' calls and ends
    int64_t language_ns  # of a worker: what its language adds to each message that it takes
    Thread* engine  # of a worker or a launcher: the I/O thread that has its channel


ctypedef Thread** Threads


cdef inline void append(Tasks* tasks, Task* task) noexcept nogil:
    task.next = NULL
    if tasks.first:
        tasks.last.next = task
    else:
        tasks.first = task
    tasks.last = task


cdef inline void prepend(Tasks* tasks, Task* task) noexcept nogil:
    task.next = tasks.first
    if not tasks.first:
        tasks.last = task
    tasks.first = task


cdef inline Task* take(Tasks* tasks) noexcept nogil:
    cdef Task* task = tasks.first
    tasks.first = task.next
    return task


cdef inline int64_t copy_ns(Route* route, int64_t size_bytes) noexcept nogil:
    """What a payload costs each end."""
    if size_bytes <= route.inline_bytes:
        return 0
    cdef double beyond_ns = max(0, size_bytes - route.capacity_bytes) * route.beyond_ns_per_byte
    return route.overflow_ns + <int64_t>(size_bytes * route.copy_ns_per_byte + beyond_ns)


cdef inline bint is_behind(Thread* thread) noexcept nogil:
    """It has tasks or CPU time of its own to get through before anything new."""
    return thread.agenda.first != NULL or thread.runner.debt_ns != 0


cdef inline bint run_in_line(Thread* to, Task* task, Route* route) except -1 nogil:
    """A hop that costs nothing needs no core. Returns whether its idle receiver now has more to do."""
    to.activity = BUSY
    route.handler(to, task)
    if is_behind(to) or to.inbox.first != NULL:
        return True
    to.activity = IDLE
    return False
