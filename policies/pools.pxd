cimport cython

from tailtwin.model.memory cimport Arena
from tailtwin.policies.records cimport Pool, WorkerThread


@cython.final
cdef class Pools:
    cdef Arena arena
    cdef Pool* records
    cdef int count
    cdef WorkerThread* threads  # may move when one is reserved
    cdef int thread_capacity
    cdef int unused_thread  # linked through `next`

    cdef int reserve_thread(self, int pool) except -1 nogil
    cdef void add_thread(self, int thread) noexcept nogil
    cdef int remove_worker(self, int pool) noexcept nogil
    cdef int occupy(self, int pool) noexcept nogil
    cdef void vacate(self, int thread) noexcept nogil
