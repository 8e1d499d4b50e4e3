# Machines and their cores, and a thread as the scheduler sees it.

from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.bits cimport Bit
from tailtwin.model.draws cimport Stream
from tailtwin.model.sampler cimport Sampler
from tailtwin.sim.clock cimport Clock
from tailtwin.sim.timeline cimport Alarm, Callback, Timeline

cdef enum:
    MAX_WAKE_POINTS = 16


# The scheduler's part of a `Platform`, which names and explains these.
cdef struct Tunables:
    int64_t slice_ns
    int64_t tick_ns
    int64_t context_switch_ns
    int64_t block_ns
    int64_t migration_ns
    int64_t cache_hot_ns
    double speeds[2]  # of a core, by whether its sibling is busy
    double stretches[2]
    int idle_search
    bint search_shrinks  # these two are the rules of later kernels
    bint wakes_in_place
    double pull_chance
    double balance_chance  # at each end of a slice
    int64_t poll_ns
    int64_t wake_local_ns
    int64_t wake_send_ns
    int64_t wake_interrupt_ns
    int64_t wake_fast_ns
    int wake_points
    int64_t wake_idle_ns[MAX_WAKE_POINTS]
    int64_t wake_slow_ns[MAX_WAKE_POINTS]
    int64_t halt_poll_min_ns
    int64_t halt_poll_max_ns
    double interrupt_gap_ns  # a mean; 0 for none
    Sampler interrupt[1]
    double stall_gap_ns
    Sampler stall[1]


cdef enum RunState:
    ASLEEP
    WAITING  # for a core
    ON_CORE
    DELAYED  # asleep, but kept in the run queue until it has paid off its lag


cdef struct Runner:
    Callback on_burst_end  # given the runner, still on its core; it must ask for more or sleep
    Domain* domain
    RunState state
    bint yielding  # its burst stands for many turns of a spin: its own, and any waiter's
    bint polling  # it spins without end, and has nothing to find
    bint shared  # under the fluid scheduler: its alarm is in virtual time
    Alarm alarm[1]
    int64_t debt_ns  # CPU time that it owes, to be paid with its next burst
    int64_t remaining_ns
    Core* core  # where it is, or last was
    Runner* next  # these two are its place in a fluid's ring
    Runner* previous
    Runner* parent  # these four are its place in a run queue
    Runner* children[2]
    int64_t least_virtual_ns
    uint64_t priority
    int64_t virtual_ns
    int64_t virtual_deadline_ns
    int64_t lag_ns
    int64_t last_ran_ns
    void* meter  # NULL unless the run is recorded


cdef struct Core:
    Domain* domain
    Machine* machine  # these three are its domain's, kept within one step's reach
    Tunables* tunables
    Clock* clock
    Bit idle[1]  # these three are its places in its domain's masks
    Bit wholly_idle[1]
    Bit crowded[1]
    Core* sibling  # the other hyperthread, if any
    int index  # in its domain
    Alarm alarm[1]
    Runner* current
    Runner* queue  # the root of its tree; `current` is not in it
    int members  # the queue and `current`
    int waiting
    int64_t virtual_sum_ns  # over the members
    int64_t charged_ns  # up to when `current` has been charged; in the future while the core wakes
    int64_t burst_end_ns
    double speed  # below 1 while its sibling is busy
    double stretch  # 1 / speed, since a division would hold up every burst
    bint must_switch  # once the handler that is running on it returns
    int64_t idle_since_ns
    int64_t halt_poll_ns
    int64_t until_interrupt_ns
    int64_t paused_virtual_ns  # its thread's, when it began to stand for the waiters' turns too
    int64_t next_balance_ns  # for a core whose threads yield, and so never use up a slice


# The cores that a set of threads may use: all of a machine's, unless threads are pinned.
cdef struct Domain:
    Machine* machine
    Clock* clock
    int size
    bint fluid
    double busy_ns

    # Under time slices. Each mask has a bit for each core.
    Core* cores
    int words
    uint64_t* idle
    uint64_t* wholly_idle  # and so is its sibling
    uint64_t* crowded  # a thread is waiting
    int waiting  # threads, on all of its cores
    int threads_made
    double utilisation  # these three are as of `reviewed_ns`
    double reviewed_busy_ns
    int search_width
    int64_t reviewed_ns

    # As a fluid.
    Timeline bursts[1]  # by the virtual time at which they end
    int runnable
    Runner unshared[1]  # the head of a ring of those whose alarms are on the clock
    Alarm alarm[1]
    int64_t virtual_ns
    int64_t updated_ns


cdef struct Machine:
    Tunables* tunables
    Stream noise[1]
    Runner* handling  # whose burst has just ended, and so is the waker of any thread that is woken now
    int64_t next_stall_ns
    Core* cores
    int number  # worker nodes count from 0
    void* tracer  # NULL unless the run is recorded
