# The records that the simulated clients, gateway, engines and workers share.

from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.histogram cimport Histogram, Histograms
from tailtwin.model.memory cimport Recycler
from tailtwin.model.program cimport FunctionPlan, Walk
from tailtwin.model.sampler cimport Sampler
from tailtwin.policies.records cimport Origin, Outcome
from tailtwin.sim.hardware cimport Domain
from tailtwin.sim.clock cimport Clock
from tailtwin.sim.messages cimport Route, Task, Tasks, Thread, Threads, Waiting


cdef struct JoinCount:
    JoinCount* next
    int join
    int64_t arrivals


cdef struct Request:
    int64_t number
    uint64_t key
    int64_t due_ns
    int kind
    int unanswered  # of its external calls
    int references  # its calls and jobs, which may outlive its answer
    bint measured
    bint failed
    bint was_shed  # some call of it was
    JoinCount* joins


# A call, from its caller to the engine and back. It may take several attempts.
cdef struct Call:
    Task task[1]
    Origin origin[1]
    Request* request
    uint64_t key
    void* attempt  # the row of its latest attempt, if it is recorded
    Job* job  # its latest attempt
    Job* caller  # NULL for a client's call, or a detached one
    void* waiter  # within the caller
    Thread* gateway_thread  # NULL unless it came through the gateway
    Thread* courier  # that waits for its reply, if its caller is a synchronous mid-tier's
    int gateway_record
    bint detached
    bint via_gateway
    Outcome outcome


# One attempt at a call, from the engine to a worker and back.
cdef struct Job:
    Task task[1]
    Request* request
    Call* call  # good only until the call has been answered
    FunctionPlan* plan  # its function's
    Thread* worker
    uint64_t key
    int64_t record_id
    int64_t attempt_id  # 0 unless it is recorded
    int64_t deadline_ns
    int record  # in its node's dispatcher
    int place  # in its node's table, if an executor runs it
    int function
    int join  # that it is about to arrive at
    bint reported  # the engine has been sent its end
    Outcome outcome
    Walk walk[1]
    Thread* holder  # these two are of a mid-tier's job: the thread that has it in hand, if any
    bint is_synchronous


# A wait of a job or of a closed loop's client; the launch or retirement of a thread; or a cancellation.
cdef struct Note:
    Task task[1]
    Job* job
    void* waiter
    int64_t number  # of the thread, of the job's attempt, or of the request that a closed loop sends next
    int record  # these two are those of a job that was given up
    Thread* worker
    void* world


# Of a paced load.
cdef struct Connection:
    bint busy
    Tasks behind[1]  # notes of the requests that wait for it


# What the nodes of one group have in common.
cdef struct Wiring:
    Route forward[1]  # gateway to engine: a call
    Route report[1]  # and back
    Route relay[1]  # engine to gateway: a worker's call
    Route relay_back[1]
    Route start[1]  # engine to worker: a job
    Route finish[1]  # and back
    Route invoke[1]  # worker to engine: a call
    Route reply[1]  # and back
    Route invoke_afar[1]  # worker to another node's server
    Route reply_afar[1]  # and back
    Route cancel[1]  # engine to worker
    Route given_up[1]  # and back
    Route launch[1]  # engine to launcher
    Route ready[1]  # and back
    Route retire[1]
    Route mailbox[1]  # between I/O threads
    Route timer[1]  # from a worker to itself
    Route tick[1]  # the dispatcher's own timer
    Route turn[1]  # between executors: the table has something
    Waiting waiting
    int64_t spin_ns
    int64_t lock_ns  # how long each input holds the dispatcher's lock
    int64_t* language_ns  # by pool, for workers that are programs, and otherwise -1
    bint local_calls
    int server_threads  # I/O threads of each service's own server; 0 if the node has an engine


cdef struct Node:
    void* dispatcher
    Wiring* wiring
    Domain* domains
    int domain_count
    Domain* worker_domain
    Thread* io_threads
    int io_thread_count
    int next_connection  # these two go round the I/O threads
    int next_channel
    Threads workers  # by the dispatcher's numbers
    int worker_capacity
    Threads launchers  # by pool; made on first use
    Thread* front  # its mid-tier's sockets, if it has one: for requests, and for replies
    Thread* back
    int64_t lock_free_ns
    int64_t alarm_ns
    Task tick[1]


cdef struct FunctionTally:
    int64_t outcomes[4]  # of attempts, by `Outcome`
    Histogram* latency  # made on first use


# Of measured requests only.
cdef struct Tally:
    int64_t offered
    int64_t outcomes[4]
    int64_t refused  # for want of room in the backlog; they count as shed too
    int64_t open  # requests with any call still under way
    int64_t external_calls
    int64_t internal_calls
    FunctionTally* functions
    Histograms kind_latency  # each made on first use


cdef struct World:
    Clock* clock
    void* arena
    void* router
    void* scripts  # runs the handlers
    void* payloads  # a dict of their bytes, by the address of the task that carries them
    void* clients
    void* tracer  # NULL unless the run is recorded
    FunctionPlan* functions
    Node* nodes
    int node_count
    Thread client[1]
    Thread* gateway_threads
    int gateway_thread_count
    int next_gateway_thread
    Route submit[1]  # client to gateway
    Route respond[1]  # and back
    Route due[1]  # a local load generator's timer
    int64_t handler_ns  # for each step of a Python handler
    Sampler worker_start[1]
    Recycler requests[1]
    Recycler joins[1]
    Recycler calls[1]
    Recycler jobs[1]
    Recycler notes[1]
    Recycler strands[1]
    int64_t backlog  # requests that have any call under way
    Tally tally[1]
    void* on_settled  # called when no measured request is open, once it is set


ctypedef int (*Submit)(World* world, Request* request) except -1 nogil


cdef inline World* world_of(Thread* thread) noexcept nogil:
    return <World*>thread.world


cdef inline Node* node_of(Thread* thread) noexcept nogil:
    return <Node*>thread.node


# A task is the first field of the record that it carries.

cdef inline Call* as_call(Task* task) noexcept nogil:
    return <Call*>task


cdef inline Job* as_job(Task* task) noexcept nogil:
    return <Job*>task


cdef inline Note* as_note(Task* task) noexcept nogil:
    return <Note*>task


cdef inline uint64_t tag_of(Call* call) noexcept nogil:
    return <size_t>call


cdef inline Call* tagged(uint64_t tag) noexcept nogil:
    return <Call*><size_t>tag


cdef inline Thread* next_gateway_thread(World* world) noexcept nogil:
    world.next_gateway_thread += 1
    if world.next_gateway_thread == world.gateway_thread_count:
        world.next_gateway_thread = 0
    return world.gateway_threads + world.next_gateway_thread
