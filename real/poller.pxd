cimport cython
from libc.stdint cimport int64_t

from tailtwin.policies.spinning cimport Spinner
from tailtwin.real.links cimport Link
from tailtwin.real.linux cimport monotonic_ns

cdef enum:
    MAX_HOT = 64
    MAX_EVENTS = 128
    MAX_READY = 512


@cython.final
cdef class Poller:
    cdef int epoll_fd
    cdef int timer_fd
    cdef int64_t epoch_ns
    cdef int64_t now_ns  # when `wait` last returned
    cdef int64_t timer_ns
    cdef int64_t collected_ns
    cdef int64_t heard_ns  # when a socket or a pipe was last used
    cdef int64_t spin_ns
    cdef bint polls
    cdef Spinner spinner[1]
    cdef Link* hot[MAX_HOT]  # the rings that it looks at itself; the others ring its doorbell
    cdef int hot_count
    cdef Link* ready[MAX_READY]
    cdef int ready_count

    cdef int add(self, Link* link) except -1 nogil
    cdef void remove(self, Link* link) noexcept nogil
    cdef int send(self, Link* link) except -1 nogil
    cdef int wait(self, int64_t until_ns) except -1 nogil

    cdef int _spin(self, int64_t until_ns) except -1 nogil
    cdef int _sleep(self, int64_t until_ns) except -1 nogil
    cdef int _collect(self, int timeout_ms) except -1 nogil
    cdef void _scan(self) noexcept nogil
    cdef void _heat(self, Link* link) noexcept nogil
    cdef void _cool(self, int place) noexcept nogil
    cdef inline void _list(self, Link* link) noexcept nogil

    cdef inline int64_t clock_ns(self) noexcept nogil:
        return monotonic_ns() - self.epoch_ns
