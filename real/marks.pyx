"""A recorded run's threads each mark the time as a call passes them, in memory that they all share.

The first chunk holds only the count of chunks taken. Each time that a sixteenth of them has gone, half as
many requests are marked, so no run fills the memory, and those that are marked last were marked throughout.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport sscanf
from libc.string cimport memset
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open as open_file
from posix.unistd cimport close, pread

from tailtwin.model.draws cimport derive
from tailtwin.real.linux cimport load, monotonic_ns, replace
from tailtwin.real.messages cimport DETACHED, MEASURED, Header
from tailtwin.real.poller cimport Poller
from tailtwin.real.work cimport burn

import mmap

cdef extern from "<sched.h>" nogil:
    int sched_getcpu()

cdef enum:
    CHUNK_MARKS = 128
    CHUNKS = 65536
    HALVINGS = 16

MARKS_BYTES = (CHUNKS + 1) * CHUNK_MARKS * sizeof(Mark)


@cython.final
cdef class Marker:
    """Each thread has its own, made in its own process."""

    def __cinit__(self, str path, int64_t epoch_ns):
        self.epoch_ns, self.schedule_fd = epoch_ns, -1
        with open(path, "r+b") as file:
            self.memory = mmap.mmap(file.fileno(), MARKS_BYTES)
        cdef unsigned char[::1] view = self.memory
        self.chunks_taken, self.marks = <uint64_t*>&view[0], <Mark*>&view[0] + CHUNK_MARKS

    def __dealloc__(self):
        close(self.schedule_fd)

    def contents(self):
        """All threads' marks of the requests that are still being marked, and one in how many those are."""
        cdef uint64_t chunks = load(self.chunks_taken), thinning = _thinning(chunks)
        cdef size_t index
        kept = bytearray()
        for index in range(chunks * CHUNK_MARKS):
            mark = self.marks + index
            if mark.kind != UNUSED and not derive(0, mark.request) & thinning:
                kept += (<char*>mark)[:sizeof(Mark)]
        return kept, thinning + 1

    cdef Mark* mark(self, MarkKind kind, Header* call) noexcept nogil:
        """The caller may fill in more of it."""
        if not self._has_room_for(call):
            return self.unkept
        cdef Mark* mark = self.next
        self.next += 1
        mark.request, mark.key, mark.kind = call.request, derive(call.key, call.request), kind
        mark.detached, mark.wait = call.flags & DETACHED != 0, self.last_wait
        mark.since_ns = mark.at_ns = monotonic_ns() - self.epoch_ns
        return mark

    cdef int wait(self, Poller poller, int64_t until_ns) except -1 nogil:
        cdef Schedule before = self._schedule()
        cdef int64_t idle_ns = poller.clock_ns()
        poller.wait(until_ns)
        cdef Schedule after = self._schedule()
        self.last_wait = Wait(
            idle_ns, poller.now_ns, after.turns != before.turns, after.run_queue_ns - before.run_queue_ns, 0
        )
        return 0

    cdef void sent(self, Header* call, Header* job) noexcept nogil:
        call.request = job.request
        self.mark(SENT, call).related = derive(job.key, job.request)

    cdef void begin_run(self, Header* job) noexcept nogil:
        """The thread takes a job in hand, unless it has it already."""
        if not self.is_running:
            self.is_running, self.running[0] = True, job[0]
            self.run_from_ns, self.lost_ns = monotonic_ns() - self.epoch_ns, 0

    cdef Mark* resume(self, Header* job, MarkKind kind, uint64_t key) noexcept nogil:
        """Begin a run, and mark what let it begin."""
        cdef Mark* mark = self.mark(kind, job)
        self.begin_run(job)
        mark.key, mark.at_ns = derive(key, job.request), self.run_from_ns
        return mark

    cdef void work(self, int64_t amount_ns) noexcept nogil:
        cdef int64_t from_ns = monotonic_ns()
        burn(amount_ns)
        self.lost_ns += monotonic_ns() - from_ns - amount_ns

    cdef int64_t end_run(self) noexcept nogil:
        """Returns the time."""
        cdef int64_t now_ns = monotonic_ns() - self.epoch_ns
        if self.is_running:
            mark = self.mark(RAN, self.running)
            mark.since_ns, mark.at_ns = self.run_from_ns, now_ns
            mark.subject, mark.place = self.lost_ns, sched_getcpu()
            self.is_running = False
            self.last_wait.busy_ns += now_ns - self.run_from_ns
        return now_ns

    cdef void finish(self, Header* job) noexcept nogil:
        cdef Mark* mark = self.mark(FINISHED, job)
        if self.is_running:
            mark.at_ns = self.end_run()

    cdef bint _has_room_for(self, Header* call) noexcept nogil:
        cdef uint64_t chunk = load(self.chunks_taken)
        if not call.flags & MEASURED or derive(0, call.request) & _thinning(chunk):
            return False
        while self.next == self.chunk_end and chunk < CHUNKS:
            if replace(self.chunks_taken, chunk, chunk + 1):
                self.next = self.marks + chunk * CHUNK_MARKS
                self.chunk_end = self.next + CHUNK_MARKS
            chunk = load(self.chunks_taken)
        return self.next != self.chunk_end

    cdef Schedule _schedule(self) noexcept nogil:
        """As the kernel counts for this thread. Without CONFIG_SCHED_INFO it is all zeros."""
        cdef char text[64]
        cdef long long run_queue_ns = 0, turns = 0
        if self.schedule_fd < 0:
            self.schedule_fd = open_file("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)
        memset(text, 0, sizeof(text))
        pread(self.schedule_fd, text, sizeof(text) - 1, 0)
        sscanf(text, "%*s %lld %lld", &run_queue_ns, &turns)
        return Schedule(run_queue_ns, turns)


cdef inline uint64_t _thinning(uint64_t chunks) noexcept nogil:
    return (<uint64_t>1 << chunks * HALVINGS // CHUNKS) - 1
