"""Bytes over shared-memory rings, between the log's engine and the workers that ask it things."""

cimport cython
from libc.errno cimport errno
from libc.stdint cimport int64_t, uint64_t
from posix.unistd cimport close, fdatasync, read

from tailtwin.model.draws cimport NEVER
from tailtwin.real.buffer cimport length
from tailtwin.real.links cimport Link, close_link, has_unread, next_message, open_link, put_message, receive
from tailtwin.real.linux cimport eventfd_write
from tailtwin.real.messages cimport CALL_MESSAGE, MAX_PAYLOAD_BYTES, Message, make_answer
from tailtwin.real.poller cimport Poller

import os
import threading

import msgspec

from tailtwin.real.channels import End, new_signal
from tailtwin.real.processes import shorten_slice

cdef enum:
    CONTINUES = 1  # a flag: the next message has more of this one


cdef object encode = msgspec.msgpack.Encoder().encode


@cython.final
cdef class Line:
    """`hear` is given each value that comes, as `kind`, and a `Reply` that has its tag."""

    cdef Link link[1]
    cdef Poller poller
    cdef object decode
    cdef object hear
    cdef list parts

    def __init__(self, Poller poller not None, end, kind, hear):
        self.poller, self.hear, self.parts = poller, hear, []
        self.decode = msgspec.msgpack.Decoder(kind).decode
        open_link(self.link, end)
        self.link.owner, self.link.expects = <void*>self, True
        poller.add(self.link)

    def close(self):
        self.poller.remove(self.link)
        close_link(self.link)

    cpdef send(self, uint64_t tag, value):
        cdef bytes content = encode(value)
        cdef Message message
        cdef Py_ssize_t sent_bytes = 0, left_bytes
        while not self.link.broken and (left_bytes := len(content) - sent_bytes):
            make_answer(&message, tag, 0, CONTINUES * (left_bytes > MAX_PAYLOAD_BYTES))
            message.header.kind, message.header.size_bytes = CALL_MESSAGE, min(left_bytes, MAX_PAYLOAD_BYTES)
            message.payload = <const char*>content + sent_bytes
            put_message(self.link, self.link.output, &message)
            self.poller.send(self.link)
            sent_bytes += message.header.size_bytes

    cpdef pump(self):
        cdef Message message
        cdef Reply reply
        if self.link.broken:
            return
        if length(self.link.output):
            self.poller.send(self.link)
        if has_unread(self.link):
            receive(self.link)
        while next_message(self.link, &message):
            content = message.payload[: message.header.size_bytes]
            if message.header.flags & CONTINUES:
                self.parts.append(content)
                continue
            if self.parts:
                content, self.parts = b"".join([*self.parts, content]), []
            reply = Reply.__new__(Reply)
            reply.line, reply.tag = self, message.header.tag
            self.hear(self.decode(content), reply)


@cython.final
@cython.freelist(256)
cdef class Reply:
    cdef Line line
    cdef readonly uint64_t tag

    def __call__(self, value):
        self.line.send(self.tag, value)


@cython.final
cdef class Questions:
    """The asking end of a line. `open_line(hear)` makes the line."""

    cdef Line line
    cdef dict unanswered
    cdef uint64_t count

    def __init__(self, open_line):
        self.line, self.unanswered = open_line(self._on_answer), {}

    def ask(self, wait, request):
        """`wait` gives what to await for a `Question` to be answered."""
        cdef Question question = Question.__new__(Question)
        question.wait = wait
        self.count += 1
        self.line.send(self.count, request)
        self.unanswered[self.count] = question
        return question

    def _on_answer(self, answer, Reply reply):
        cdef Question question = self.unanswered.pop(reply.tag)
        question.answer, question.is_answered = answer, True
        if question.callback is not None:
            callback, question.callback = question.callback, None
            callback(question)


@cython.final
@cython.freelist(256)
cdef class Question:
    """As much of a future as a handler's script needs. A real one would cost each call a task."""

    cdef object wait
    cdef object callback
    cdef object answer
    cdef bint is_answered

    def __await__(self):
        if not self.is_answered:
            yield from self.wait(self).__await__()
        return self.answer

    def add_done_callback(self, callback):
        self.callback = callback

    def cancel(self, message):
        return False


@cython.final
cdef class Switchboard:
    """Waits for any of its lines, a sync, or an asyncio loop's descriptors."""

    cdef readonly Poller poller
    cdef Link signal[1]
    cdef Link synced[1]
    cdef int sync_wanted  # an eventfd
    cdef int sync_fd
    cdef int sync_errno
    cdef object on_synced

    def __init__(self, str waiting, spin, int epoll_fd):
        self.poller = Poller(waiting, spin, 0)
        open_link(self.signal, End("signal", (epoll_fd,)))
        self.poller.add(self.signal)
        open_link(self.synced, new_signal())
        self.poller.add(self.synced)
        self.sync_wanted = os.eventfd(0, os.EFD_CLOEXEC)
        threading.Thread(target=self._keep_syncing, daemon=True).start()

    def sync_aside(self, int fd, done):
        """Have another thread sync a file, one at a time. It never takes the GIL."""
        self.sync_fd, self.on_synced = os.dup(fd), done
        eventfd_write(self.sync_wanted, 1)

    def _keep_syncing(self):
        cdef uint64_t count
        shorten_slice()  # Or each step of a sync waits for a worker to finish its batch.
        with nogil:
            while True:
                if read(self.sync_wanted, &count, sizeof(count)) > 0:
                    self.sync_errno = errno if fdatasync(self.sync_fd) else 0
                    close(self.sync_fd)
                    eventfd_write(self.synced.read_fd, 1)

    def wait(self, until_ns):
        """Pump the lines that are ready, and return whether the loop is."""
        cdef int64_t limit_ns = min(until_ns, NEVER)
        cdef bint is_signalled = False
        with nogil:
            self.poller.wait(limit_ns)
        for index in range(self.poller.ready_count):
            link = self.poller.ready[index]
            link.is_ready = False
            if link == self.signal:
                is_signalled = True
            elif link == self.synced:
                code = self.sync_errno
                self.on_synced(OSError(code, os.strerror(code)) if code else None)
            else:
                (<Line>link.owner).pump()
        return is_signalled
