"""The executors' table in shared memory, with the messages that its tasks carry and each core's doorbell.

Its lock is a robust mutex: if the holder dies, the kernel tells whoever takes it next, who repairs the table.
"""

from cpython.exc cimport PyErr_SetFromErrno
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from posix.unistd cimport pread, pwrite

from tailtwin.model.draws cimport NEVER
from tailtwin.policies.records cimport CallRecord
from tailtwin.policies.tasks cimport BEGIN, FREE, WAITING, Executor, TaskRecord, Timings
from tailtwin.real.buffer cimport release, room, trim
from tailtwin.real.links cimport RING, Link
from tailtwin.real.linux cimport (
    FALLOC_FL_KEEP_SIZE,
    FALLOC_FL_PUNCH_HOLE,
    eventfd_write,
    exchange,
    fallocate,
    load,
    pthread_mutex_init,
    pthread_mutex_lock,
    pthread_mutex_t,
    pthread_mutex_unlock,
    replace,
)
from tailtwin.real.messages cimport MAX_PAYLOAD_BYTES, Message

import mmap
import os

from tailtwin.real.channels import new_signal, shared_memory

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutexattr_t:
        pass
    const int PTHREAD_PROCESS_SHARED, PTHREAD_MUTEX_ROBUST
    int pthread_mutexattr_init(pthread_mutexattr_t* attributes)
    int pthread_mutexattr_setpshared(pthread_mutexattr_t* attributes, int shared)
    int pthread_mutexattr_setrobust(pthread_mutexattr_t* attributes, int robustness)
    int pthread_mutex_trylock(pthread_mutex_t* mutex)
    int pthread_mutex_consistent(pthread_mutex_t* mutex)

cdef extern from "<errno.h>":
    const int EBUSY, EOWNERDEAD

cdef enum:
    CAPACITY = 262144  # Only the pages of the tasks that are used take memory.
    LINE_BYTES = 64
    SMALL_PARTS_BYTES = 4096
    TRIES = 200  # It is held for far less time than a sleep would take.


cdef class SharedTable(CoreTable):
    def __init__(self, runtime, int functions, fds=None):
        """With no `fds`, a new one; other processes open it with the `fds` of that."""
        cdef int cores = runtime.cores
        cdef size_t size_bytes = (
            SMALL_PARTS_BYTES
            + functions * sizeof(Timings)
            + cores * (sizeof(Executor) + sizeof(Door))
            + CAPACITY * (sizeof(TaskRecord) + sizeof(CallRecord) + sizeof(Slot))
        )
        self.fds = fds or [
            shared_memory(size_bytes),
            shared_memory(<int64_t>CAPACITY * MAX_PAYLOAD_BYTES),
            *[new_signal().fds[0] for _ in range(cores)],
        ]
        self.memory, self.overflow_fd = mmap.mmap(self.fds[0], size_bytes), self.fds[1]
        cdef unsigned char[::1] view = self.memory
        self.spare = <char*>&view[0]
        CoreTable.__init__(self, runtime, functions, is_new=fds is None)
        self.mutex = <pthread_mutex_t*>self.reserve(sizeof(pthread_mutex_t))
        self.requests_numbered = <uint64_t*>self.reserve(sizeof(uint64_t))
        self.doors = <Door*>self.reserve(cores * sizeof(Door))
        self.tasks = <TaskRecord*>self.reserve(CAPACITY * sizeof(TaskRecord))
        self.calls = <CallRecord*>self.reserve(CAPACITY * sizeof(CallRecord))
        self.slots = <Slot*>self.reserve(CAPACITY * sizeof(Slot))
        self.most_calls = CAPACITY // 4 * 3
        self.doorbell_fds = <int*>self.arena.take(cores * sizeof(int))
        for core in range(cores):
            self.doorbell_fds[core] = self.fds[2 + core]
            os.set_inheritable(self.fds[2 + core], False)
        if fds is None:
            self.ledger.capacity = CAPACITY
            _make_robust(self.mutex)
            for core in range(cores):
                self.bury(core)

    def __dealloc__(self):
        release(self.overflow)

    @property
    def is_empty(self):
        return not self.ledger.taken

    @property
    def slept_ns(self):
        return sum([self.doors[core].slept_ns for core in range(self.core_count)])

    def stuck_cores(self, int64_t now_ns):
        return [core for core in range(self.core_count) if self.doors[core].overdue_ns < now_ns]

    def census(self):
        """The function of each call that is under way, and whether it has yet to begin."""
        return [
            (self.calls[task].origin.function, self.tasks[task].state == WAITING)
            for task in range(self.ledger.used)
            if self.tasks[task].state != FREE and self.tasks[task].kind == BEGIN
        ]

    def bury(self, int core):
        """Its executor is gone, and nothing is to be placed there until another has started."""
        with self:
            self.lose(core)
        self.doors[core].overdue_ns = NEVER
        for core in range(self.core_count):
            self.knock(core)

    def __enter__(self):
        self.lock()

    def __exit__(self, *raised):
        self.unlock()

    cdef void* reserve(self, size_t size_bytes) except NULL:
        cdef char* block = self.spare
        self.spare += (size_bytes + LINE_BYTES - 1) // LINE_BYTES * LINE_BYTES
        return block

    cdef int widen(self) except -1 nogil:
        return 0

    cdef void lock(self) noexcept nogil:
        cdef int status
        for _ in range(TRIES):
            status = pthread_mutex_trylock(self.mutex)
            if status != EBUSY:
                break
        else:
            status = pthread_mutex_lock(self.mutex)
        if status == EOWNERDEAD:
            self.repair()
            pthread_mutex_consistent(self.mutex)

    cdef void unlock(self) noexcept nogil:
        pthread_mutex_unlock(self.mutex)

    cdef int open_bell(self, int core, Link* link) except -1:
        link.medium, link.inward, link.read_fd = RING, self.doors[core].bell, self.doorbell_fds[core]
        link.expects = True
        return 0

    cdef void knock(self, int core) noexcept nogil:
        """Have a core look at the table."""
        bell = &self.doors[core].bell[0]
        exchange(bell.written, 1)
        if load(bell.reader_sleeps) and exchange(bell.reader_sleeps, 0):
            eventfd_write(self.doorbell_fds[core], 1)

    cdef int64_t number_request(self) noexcept nogil:
        cdef uint64_t number = load(self.requests_numbered)
        while not replace(self.requests_numbered, number, number + 1):
            number = load(self.requests_numbered)
        return number

    cdef int put(self, int task, Message* message) except -1 nogil:
        """Give a task that this core holds a message to carry."""
        cdef Slot* slot = self.slots + task
        cdef ssize_t size_bytes = message.header.size_bytes
        if slot.header.size_bytes > INLINE_BYTES:  # One that was never read.
            _discard(self.overflow_fd, task)
        slot.header[0] = message.header[0]
        if size_bytes <= INLINE_BYTES and message.payload:
            memcpy(slot.payload, message.payload, size_bytes)
        elif size_bytes <= INLINE_BYTES:
            memset(slot.payload, 0, size_bytes)
        elif message.payload:
            _moved_all(pwrite(self.overflow_fd, message.payload, size_bytes, _offset(task)), size_bytes)
        return 0

    cdef int get(self, int task, Message* message) except -1 nogil:
        """Take a task's message. Its payload is good until the next `get`, or until the task is let go."""
        cdef Slot* slot = self.slots + task
        cdef ssize_t size_bytes = slot.header.size_bytes
        message.header[0], message.payload = slot.header[0], slot.payload
        trim(self.overflow)
        if size_bytes > INLINE_BYTES:
            message.payload = room(self.overflow, size_bytes)
            _moved_all(pread(self.overflow_fd, <char*>message.payload, size_bytes, _offset(task)), size_bytes)
            _discard(self.overflow_fd, task)
            slot.header.size_bytes = 0
        return 0


cdef int _moved_all(ssize_t count, ssize_t size_bytes) except -1 nogil:
    if count < size_bytes:
        with gil:
            PyErr_SetFromErrno(OSError)
    return 0


cdef inline int64_t _offset(int task) noexcept nogil:
    return <int64_t>task * MAX_PAYLOAD_BYTES


cdef void _discard(int overflow_fd, int task) noexcept nogil:
    fallocate(overflow_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, _offset(task), MAX_PAYLOAD_BYTES)


cdef void _make_robust(pthread_mutex_t* mutex) noexcept:
    cdef pthread_mutexattr_t attributes
    pthread_mutexattr_init(&attributes)
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED)
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST)
    pthread_mutex_init(mutex, &attributes)
