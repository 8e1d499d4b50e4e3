from libc.stdint cimport int64_t

from tailtwin.sim.hardware cimport Domain, Runner


cdef int share(Runner* runner, int64_t burst_ns) except -1 nogil
cdef int end_early(Runner* runner) except -1 nogil
cdef void catch_up(Domain* domain) noexcept nogil
cdef int on_shared_burst_end(void* target) except -1 nogil

cdef int _on_lone_burst_end(void* target) except -1 nogil
cdef int _share_all(Domain* domain) except -1 nogil
cdef int _slow_down(Runner* runner) except -1 nogil
cdef void _unlink(Runner* runner) noexcept nogil
cdef int _set_alarm(Domain* domain) except -1 nogil
