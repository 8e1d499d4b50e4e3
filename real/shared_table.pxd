from libc.stdint cimport int64_t, uint64_t

from tailtwin.policies.core_table cimport CoreTable
from tailtwin.real.buffer cimport Buffer
from tailtwin.real.links cimport Link, Ring
from tailtwin.real.linux cimport pthread_mutex_t
from tailtwin.real.messages cimport Header, Message

cdef enum:
    INLINE_BYTES = 4096


# What a task carries. A longer payload is in the task's own stretch of a sparse file.
cdef struct Slot:
    Header header[1]
    char payload[INLINE_BYTES]


# How others reach an executor, and watch it.
cdef struct Door:
    Ring bell[1]  # a ring with no content, so that a poller can wait on it: `written` is 1 after a knock
    int64_t overdue_ns  # it is stuck if it has not looked at the table again by then
    int64_t slept_ns  # in place of work, by it and those that it replaced
    char apart[48]


cdef class SharedTable(CoreTable):
    cdef readonly list fds
    cdef object memory
    cdef char* spare
    cdef pthread_mutex_t* mutex
    cdef uint64_t* requests_numbered
    cdef Door* doors
    cdef int* doorbell_fds
    cdef Slot* slots
    cdef int overflow_fd
    cdef Buffer overflow[1]

    cdef void* reserve(self, size_t size_bytes) except NULL
    cdef int widen(self) except -1 nogil
    cdef void lock(self) noexcept nogil
    cdef void unlock(self) noexcept nogil

    cdef int open_bell(self, int core, Link* link) except -1
    cdef void knock(self, int core) noexcept nogil
    cdef int64_t number_request(self) noexcept nogil
    cdef int put(self, int task, Message* message) except -1 nogil
    cdef int get(self, int task, Message* message) except -1 nogil
