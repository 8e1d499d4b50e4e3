"""Messages over sockets, pipes and shared-memory rings.

Most are a stream of headers, each followed by its payload. A pipe that has an overflow carries Nightcore's
messages of 1 KB, and a payload that does not fit goes through that shared memory. Nothing here ever blocks.
"""

from cpython.exc cimport PyErr_SetFromErrno
from libc.errno cimport EAGAIN, EINTR, errno
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap
from posix.unistd cimport close, ftruncate, pread, pwrite, read, write

from tailtwin.real.buffer cimport Buffer, append, front, length, release, room, trim
from tailtwin.real.linux cimport (
    FALLOC_FL_KEEP_SIZE,
    FALLOC_FL_PUNCH_HOLE,
    eventfd_write,
    exchange,
    fallocate,
    load,
)
from tailtwin.real.messages cimport CALL_MESSAGE, MAX_PAYLOAD_BYTES, PONG_MESSAGE, Header, Message

cdef enum:
    PIPE_MESSAGE_BYTES = 1024
    INLINE_BYTES = 960
    PAGE_BYTES = 4096
    READ_BYTES = 65536

cdef size_t MAX_UNSENT_BYTES = 2ULL << 30

RINGS_BYTES = 2 * sizeof(Ring)
MOST_PAYLOAD_BYTES = MAX_PAYLOAD_BYTES


cdef int open_link(Link* link, object end) except -1:
    """Take over the descriptors of a `channels.End`."""
    cdef Ring* rings
    link.medium = {"signal": SIGNAL, "tcp": SOCKET, "pipe": PIPE, "stream": PIPE, "ring": RING}[end.medium]
    link.read_fd = link.write_fd = end.fds[0]
    if link.medium == PIPE:
        link.write_fd, link.overflow_in_fd, link.overflow_out_fd = (*end.fds, -1, -1)[1:4]
    elif link.medium == RING:
        link.write_fd = end.fds[1]
        rings = <Ring*>mmap(NULL, 2 * sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED, end.fds[2], 0)
        if rings == MAP_FAILED:
            link.medium = NO_MEDIUM
            PyErr_SetFromErrno(OSError)
        close(end.fds[2])
        link.inward, link.outward = rings + <int>end.side, rings + 1 - <int>end.side
        # It may take over from a process that has died.
        link.taken, link.written = load(link.inward.taken), load(link.outward.written)
        link.taken_by_reader = load(link.outward.taken)
    return 0


cdef void close_link(Link* link) noexcept nogil:
    if link.medium != NO_MEDIUM:
        close(link.read_fd)
    if link.write_fd != link.read_fd and link.medium != NO_MEDIUM:
        close(link.write_fd)
    if _has_overflow(link):
        close(link.overflow_in_fd)
        close(link.overflow_out_fd)
    elif link.medium == RING:
        munmap(link.inward if link.inward < link.outward else link.outward, 2 * sizeof(Ring))
    link.medium, link.broken = NO_MEDIUM, True
    release(link.input)
    release(link.output)
    release(link.overflow)


cdef int receive(Link* link) except -1 nogil:
    """Add what has come to `input`. The payloads of messages that were taken before are no longer good."""
    cdef ssize_t count
    trim(link.input)
    if link.medium == RING:
        return _receive_from_ring(link)
    count = read(link.read_fd, room(link.input, READ_BYTES), READ_BYTES)
    if count > 0:
        link.input.end += count
    elif count == 0:
        link.ended = True
    elif errno not in (EAGAIN, EINTR):
        link.broken = True
    return 0


cdef bint next_message(Link* link, Message* message) except -1 nogil:
    """Take a whole message from `input`, if it has one."""
    cdef size_t held = length(link.input), whole
    if held < sizeof(Header) or link.broken:
        trim(link.input)
        trim(link.overflow)
        return False
    memcpy(message.header, front(link.input), sizeof(Header))
    cdef bint is_known = CALL_MESSAGE <= message.header.kind <= PONG_MESSAGE
    if message.header.size_bytes > MAX_PAYLOAD_BYTES or not is_known:
        link.broken = True
        return False
    whole = PIPE_MESSAGE_BYTES if _has_overflow(link) else sizeof(Header) + message.header.size_bytes
    if held < whole:
        return False
    message.payload = front(link.input) + sizeof(Header)
    link.input.start += whole
    if _has_overflow(link) and message.header.size_bytes > INLINE_BYTES:
        _read_overflow(link, message)
    return not link.broken


cdef int put_message(Link* link, Buffer* queue, Message* message) except -1 nogil:
    """Add a message to `output`, or to a queue that will be moved there."""
    cdef size_t size_bytes = message.header.size_bytes
    append(queue, message.header, sizeof(Header))
    if _has_overflow(link) and size_bytes > INLINE_BYTES:
        _write_overflow(link, message)
        size_bytes = 0
    if size_bytes:
        append(queue, message.payload, size_bytes)
    return append(queue, NULL, INLINE_BYTES - size_bytes) if _has_overflow(link) else 0


cdef int flush(Link* link) except -1 nogil:
    """Send as much of `output` as the channel has room for."""
    cdef ssize_t count
    if not length(link.output) or link.broken:
        return 0
    if link.medium == RING:
        _flush_to_ring(link)
    else:
        count = write(link.write_fd, front(link.output), length(link.output))
        if count >= 0:
            link.output.start += count
        elif errno not in (EAGAIN, EINTR):
            link.broken = True
    link.broken |= length(link.output) > MAX_UNSENT_BYTES
    trim(link.output)
    return 0


cdef int _receive_from_ring(Link* link) except -1 nogil:
    cdef Ring* ring = link.inward
    cdef uint64_t count = load(ring.written) - link.taken, start = link.taken % RING_BYTES
    cdef uint64_t first = min(count, RING_BYTES - start)
    if count > RING_BYTES:
        link.broken = True
    elif count:
        append(link.input, ring.content + start, first)
        if count > first:
            append(link.input, ring.content, count - first)
        link.taken += count
        exchange(ring.taken, link.taken)
        if load(ring.writer_waits) and exchange(ring.writer_waits, 0):
            eventfd_write(link.write_fd, 1)
    return 0


cdef void _flush_to_ring(Link* link) noexcept nogil:
    cdef Ring* ring = link.outward
    cdef uint64_t count = length(link.output), start = link.written % RING_BYTES, first
    if link.written - link.taken_by_reader + count > RING_BYTES:
        link.taken_by_reader = load(ring.taken)
    if link.written - link.taken_by_reader + count > RING_BYTES:
        exchange(ring.writer_waits, 1)
        link.taken_by_reader = load(ring.taken)
    if link.written - link.taken_by_reader > RING_BYTES:
        link.broken = True
        return
    count = min(count, RING_BYTES - (link.written - link.taken_by_reader))
    first = min(count, RING_BYTES - start)
    memcpy(ring.content + start, front(link.output), first)
    memcpy(ring.content, front(link.output) + first, count - first)
    link.output.start += count
    link.written += count
    exchange(ring.written, link.written)
    if load(ring.reader_sleeps) and exchange(ring.reader_sleeps, 0):
        eventfd_write(link.write_fd, 1)


cdef inline bint _has_overflow(Link* link) noexcept nogil:
    return link.medium == PIPE and link.overflow_in_fd >= 0


cdef inline int64_t _whole_pages(size_t size_bytes) noexcept nogil:
    return (size_bytes + PAGE_BYTES - 1) // PAGE_BYTES * PAGE_BYTES


cdef void _write_overflow(Link* link, Message* message) noexcept nogil:
    cdef ssize_t size_bytes = message.header.size_bytes
    cdef int64_t offset = link.overflow_out_offset
    if message.payload:
        link.broken |= pwrite(link.overflow_out_fd, message.payload, size_bytes, offset) != size_bytes
    else:
        link.broken |= ftruncate(link.overflow_out_fd, offset + size_bytes) != 0
    link.overflow_out_offset += _whole_pages(size_bytes)


cdef int _read_overflow(Link* link, Message* message) except -1 nogil:
    cdef ssize_t size_bytes = message.header.size_bytes
    cdef int64_t offset = link.overflow_in_offset, span = _whole_pages(size_bytes)
    cdef char* payload = room(link.overflow, size_bytes)
    link.broken |= pread(link.overflow_in_fd, payload, size_bytes, offset) != size_bytes
    fallocate(link.overflow_in_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, span)
    link.overflow_in_offset += span
    message.payload = payload
    return 0
