cimport cython
from libc.stdint cimport uint64_t

from tailtwin.model.memory cimport Arena
from tailtwin.policies.records cimport NONE, Pool, WorkerThread


@cython.final
cdef class Pools:
    cdef Arena arena
    cdef Pool* records
    cdef int count
    cdef uint64_t* backlogged  # a bit for each pool that has had a call queued since it was last looked at
    cdef int words
    cdef WorkerThread* threads  # may move when one is reserved
    cdef int thread_capacity
    cdef int unused_thread  # linked through `next`

    cdef int reserve_thread(self, int pool) except -1 nogil
    cdef void add_thread(self, int thread) noexcept nogil
    cdef void remove_thread(self, int thread) noexcept nogil
    cdef void release_number(self, int thread) noexcept nogil
    cdef int remove_worker(self, int pool) noexcept nogil
    cdef int least_busy_thread(self, Pool* pool) noexcept nogil
    cdef int next_backlogged(self, int pool) noexcept nogil

    cdef inline void note_backlog(self, unsigned pool) noexcept nogil:
        self.backlogged[pool >> 6] |= 1ULL << (pool & 63)

    cdef inline int occupy(self, Pool* pool) noexcept nogil:
        """Take an idle worker, and return its thread."""
        cdef int thread = pool.idle_thread
        if thread == NONE:
            thread = self.least_busy_thread(pool)
        else:
            pool.idle_thread = self.threads[thread].next_idle
        self.threads[thread].calls += 1
        pool.running += 1
        return thread

    cdef inline void vacate(self, Pool* pool, int thread) noexcept nogil:
        cdef WorkerThread* record = self.threads + thread
        pool.running -= 1
        record.calls -= 1
        if not record.calls:
            record.next_idle, pool.idle_thread = pool.idle_thread, thread
