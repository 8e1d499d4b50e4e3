from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Arena
from tailtwin.sim cimport cores, fluid
from tailtwin.sim.hardware cimport ASLEEP, ON_CORE, Domain, Runner, Tunables
from tailtwin.sim.clock cimport Clock
from tailtwin.sim.timeline cimport Callback

cdef int fill_tunables(Tunables* tunables, Arena arena, object platform) except -1
cdef Domain* new_machine(
    Arena arena, Clock* clock, Tunables* tunables, uint64_t key, list domain_sizes, bint hyperthreads
) except NULL
cdef void place(Runner* runner, Domain* domain, Callback on_burst_end) noexcept nogil
cdef double busy_ns(Domain* domain) noexcept

cdef int _open_domain(Domain* domain, Arena arena) except -1


# What a thread can ask of either scheduler.

cdef inline int use_cpu(Runner* runner, int64_t burst_ns) except -1 nogil:
    return fluid.share(runner, burst_ns) if runner.domain.fluid else cores.run(runner, burst_ns)


cdef inline int release_cpu(Runner* runner) except -1 nogil:
    if runner.domain.fluid:
        runner.state = ASLEEP
    elif runner.state == ON_CORE:
        cores.sleep(runner)
    return 0


cdef inline int end_spin(Runner* runner) except -1 nogil:
    return fluid.end_early(runner) if runner.domain.fluid else cores.end_early(runner)
