from libc.stdint cimport int64_t

from tailtwin.sim.hardware cimport Core, Runner

cdef int run(Runner* runner, int64_t burst_ns) except -1 nogil
cdef int sleep(Runner* runner) except -1 nogil
cdef int give_way(Runner* runner) except -1 nogil
cdef int end_turn(Core* core) except -1 nogil
cdef int end_early(Runner* runner) except -1 nogil
cdef int on_alarm(void* target) except -1 nogil

cdef bint _all_poll(Core* core) noexcept nogil
cdef void _charge(Core* core) noexcept nogil
cdef void _interrupt(Core* core) noexcept nogil
cdef int _wake(Runner* runner) except -1 nogil
cdef bint _admit(Core* core, Runner* runner, int64_t interrupt_ns) except -1 nogil
cdef int _switch(Core* core) except -1 nogil
cdef int _run_next(Core* core, Runner* last, int64_t leaving_ns) except -1 nogil
cdef int _set_busy(Core* core, bint busy) except -1 nogil
cdef void _withdraw(Runner* runner) noexcept nogil
cdef int _balance(Core* core) except -1 nogil
cdef int _set_alarm(Core* core) except -1 nogil
