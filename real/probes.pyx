"""Compiled loops that time the operating system, with no interpreter in the way."""

cimport cython
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec
from posix.unistd cimport read, write

from tailtwin.model.draws cimport NEVER
from tailtwin.real.links cimport Link, close_link, next_message, open_link, put_message, receive
from tailtwin.real.linux cimport eventfd_write, monotonic_ns, sched_yield
from tailtwin.real.messages cimport Message, make_answer
from tailtwin.real.poller cimport Poller
from tailtwin.real.work cimport LOST_CORE_NS

import os

import numpy as np

cdef enum:
    MESSAGE_BYTES = 1024
    MOST_INTERRUPTIONS = 1000000


@cython.final
cdef class Endpoint:
    """One end of a channel, used as the engine and its workers use theirs."""

    cdef Link link[1]
    cdef Poller poller

    def __cinit__(self, end, str waiting):
        self.poller = Poller(waiting, "0s", 0)
        open_link(self.link, end)
        self.link.expects = True
        self.poller.add(self.link)

    def __dealloc__(self):
        close_link(self.link)

    def costs_ns(self, Endpoint other, int count, int size_bytes):
        """Both ends are in this thread. Rows: the times to send, to ask what is ready, and to receive."""
        cdef int64_t[:, ::1] rows = np.empty((count, 3), np.int64)
        cdef int64_t began_ns, sent_ns, asked_ns
        cdef int row
        cdef bytes payload = bytes(size_bytes)
        for row in range(count):
            began_ns = monotonic_ns()
            self._send(0, payload, size_bytes)
            sent_ns = monotonic_ns()
            other._wait(NEVER)
            asked_ns = monotonic_ns()
            other._receive()
            rows[row, 0], rows[row, 1] = sent_ns - began_ns, asked_ns - sent_ns
            rows[row, 2] = monotonic_ns() - asked_ns
        return np.asarray(rows)

    def bells_ns(self, int count):
        """Of a ring: the time to ring the other end's doorbell while nobody sleeps there."""
        cdef int64_t began_ns = monotonic_ns()
        for _ in range(count):
            eventfd_write(self.link.write_fd, 1)
        return (monotonic_ns() - began_ns) / count

    def echo(self, int count):
        """Answer each message with the time at which it was in hand."""
        with nogil:
            while count:
                self._wait(NEVER)
                if self._receive():
                    self._send(monotonic_ns(), NULL, 0)
                    count -= 1

    def pings_ns(self, int64_t[::1] gaps_ns):
        """Work for each gap, then ping an echo. A row has the times to send, and to reach the echo."""
        cdef int64_t[:, ::1] rows = np.empty((len(gaps_ns), 2), np.int64)
        cdef int64_t began_ns, heard_ns
        cdef int row
        with nogil:
            for row in range(gaps_ns.shape[0]):
                began_ns = monotonic_ns() + gaps_ns[row]
                while monotonic_ns() < began_ns:
                    pass
                self._send(1, NULL, 0)
                rows[row, 0], heard_ns = monotonic_ns() - began_ns, 0
                while not heard_ns:
                    self._wait(NEVER)
                    heard_ns = self._receive()
                rows[row, 1] = heard_ns - began_ns
        return np.asarray(rows)

    def sleeps_ns(self, int64_t[::1] lengths_ns):
        """How late it wakes from each."""
        cdef int64_t[::1] late_ns = np.empty(len(lengths_ns), np.int64)
        cdef int64_t until_ns
        cdef int row
        with nogil:
            for row in range(lengths_ns.shape[0]):
                until_ns = monotonic_ns() + lengths_ns[row]
                while self.poller.now_ns < until_ns:
                    self._wait(until_ns)
                late_ns[row] = self.poller.now_ns - until_ns
        return np.asarray(late_ns)

    cdef int _send(self, int64_t tag, const char* payload, int size_bytes) except -1 nogil:
        cdef Message message
        make_answer(&message, tag, 0, 0)
        message.payload, message.header.size_bytes = payload, size_bytes
        put_message(self.link, self.link.output, &message)
        return self.poller.send(self.link)

    cdef int _wait(self, int64_t until_ns) except -1 nogil:
        self.link.is_ready = False
        return self.poller.wait(until_ns)

    cdef int64_t _receive(self) except -1 nogil:
        """Returns the tag of the message that had come, or 0."""
        cdef Message message
        cdef int64_t tag = 0
        receive(self.link)
        while next_message(self.link, &message):
            tag = message.header.tag
        return tag


def interruptions_ns(int64_t length_ns, bint reads_cpu_clock=False):
    """Spin, and return the length of each loss of the core. Reading the CPU clock has the kernel look."""
    cdef int64_t[::1] losses_ns = np.empty(MOST_INTERRUPTIONS, np.int64)
    cdef int64_t before_ns, now_ns = monotonic_ns(), end_ns = now_ns + length_ns
    cdef int count = 0
    cdef timespec used
    with nogil:
        while now_ns < end_ns and count < MOST_INTERRUPTIONS:
            if reads_cpu_clock:
                clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used)
            before_ns, now_ns = now_ns, monotonic_ns()
            if now_ns - before_ns > LOST_CORE_NS:
                losses_ns[count] = now_ns - before_ns
                count += 1
    return np.array(losses_ns[:count])


def yield_ns(int count):
    """The mean time that `sched_yield` takes to return."""
    cdef int64_t began_ns = monotonic_ns()
    cdef int _
    with nogil:
        for _ in range(count):
            sched_yield()
    return (monotonic_ns() - began_ns) / count


def pipe_round_trips_ns(int count, int cpu):
    """Of a message of 1 KB, there and back over two pipes, between two processes on one core."""
    cdef char message[MESSAGE_BYTES]
    cdef int _, from_peer, to_us, from_us, to_peer
    cdef int64_t began_ns
    samples_ns, cpus = [], os.sched_getaffinity(0)
    (from_peer, to_us), (from_us, to_peer) = os.pipe(), os.pipe()
    os.sched_setaffinity(0, {cpu})
    pid = os.fork()
    if not pid:
        os.close(to_peer)
        while read(from_us, message, MESSAGE_BYTES) > 0 and write(to_us, message, MESSAGE_BYTES) > 0:
            pass
        os._exit(0)
    try:
        for _ in range(count):
            began_ns = monotonic_ns()
            if write(to_peer, message, MESSAGE_BYTES) < 0 or read(from_peer, message, MESSAGE_BYTES) < 0:
                break
            samples_ns.append(monotonic_ns() - began_ns)
    finally:
        for fd in (from_peer, to_us, from_us, to_peer):
            os.close(fd)
        os.waitpid(pid, 0)
        os.sched_setaffinity(0, cpus)
    return samples_ns
