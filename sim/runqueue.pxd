from libc.stdint cimport int64_t

from tailtwin.sim.hardware cimport Core, Runner

cdef bint is_eligible(Core* core, Runner* runner) noexcept nogil
cdef void join(Core* core, Runner* runner) noexcept nogil
cdef void leave(Core* core, Runner* runner) noexcept nogil
cdef void insert(Core* core, Runner* runner) noexcept nogil
cdef void remove(Core* core, Runner* runner) noexcept nogil
cdef Runner* take_next(Core* core) noexcept nogil
cdef bint preempts(Core* core, Runner* wakee) noexcept nogil

cdef bint _is_within_mean(Core* core, int64_t virtual_ns) noexcept nogil
cdef void _count_waiting(Core* core, int more) noexcept nogil
cdef Runner* _first_eligible(Core* core) noexcept nogil
