from libc.stdint cimport int64_t

from tailtwin.sim.hardware cimport Core, Domain, Runner, Tunables

cdef Core* core_for(Runner* runner) noexcept nogil
cdef Runner* waiter_to_pull(Core* core) noexcept nogil
cdef Core* core_to_relieve_on(Core* core) noexcept nogil
cdef int64_t wake_delay_ns(Core* core) noexcept nogil

cdef int64_t _slow_wake_ns(Tunables* tunables, int64_t idle_ns) noexcept nogil
cdef int _distance(Core* core, int index) noexcept nogil
cdef int _search_width(Domain* domain) noexcept nogil
