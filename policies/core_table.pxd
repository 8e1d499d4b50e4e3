from tailtwin.model.memory cimport Arena
from tailtwin.policies.records cimport CallRecord
from tailtwin.policies.tasks cimport Executor, Ledger, TaskRecord, Timings


cdef class CoreTable:
    cdef Arena arena
    cdef Ledger* ledger
    cdef Executor* cores
    cdef Timings* timings  # by function
    cdef TaskRecord* tasks  # these two may move when a task is taken
    cdef CallRecord* calls
    cdef int most_calls  # no call is taken in past this many tasks, to leave room for continuations
    cdef tuple views  # of the cores, for policies in Python
    cdef readonly int core_count
    cdef readonly int dispatcher_count

    # For a table in shared memory to override.
    cdef void* reserve(self, size_t size_bytes) except NULL
    cdef int widen(self) except -1 nogil
    cdef void lock(self) noexcept nogil
    cdef void unlock(self) noexcept nogil

    # The caller of these holds the lock.
    cdef int new_task(self, int core) except -2 nogil
    cdef void free_task(self, int task) noexcept nogil
    cdef void enqueue(self, int task, int core) noexcept nogil
    cdef void dequeue(self, int task, int holder) noexcept nogil
    cdef int first_of(self, int core) noexcept nogil
    cdef int parent_of(self, int task) noexcept nogil
    cdef void repair(self) noexcept nogil
    cdef void lose(self, int core) noexcept nogil

    cdef void _link(self, int task) noexcept nogil
    cdef void _empty(self, Executor* core) noexcept nogil
