from libc.stdint cimport int64_t, uint32_t, uint64_t

from tailtwin.real.buffer cimport Buffer
from tailtwin.real.linux cimport load
from tailtwin.real.messages cimport Message

cdef enum:
    RING_BYTES = 65536


cdef enum Medium:
    NO_MEDIUM  # both ends are in one process
    SIGNAL  # only the readiness of `read_fd` matters
    SOCKET
    PIPE
    RING


# One way of a shared-memory channel. Each word has a cache line to itself.
cdef struct Ring:
    uint64_t written[8]  # bytes, ever
    uint64_t taken[8]
    uint64_t reader_sleeps[8]  # ring its doorbell after writing
    uint64_t writer_waits[8]  # ring its doorbell after taking
    char content[RING_BYTES]


# One end of a channel. It is used by one thread, and trusts nothing that the other end can write.
cdef struct Link:
    void* owner
    Medium medium
    bint broken  # by nonsense, or a failed write
    bint ended  # nothing more will come
    Buffer input[1]
    Buffer output[1]
    int read_fd  # of a ring, these two are the doorbells of this end and of the other
    int write_fd

    Ring* inward
    Ring* outward
    uint64_t taken
    uint64_t written
    uint64_t taken_by_reader  # as last seen

    int overflow_in_fd  # a pipe's large payloads follow each other in these, each from a new page
    int overflow_out_fd
    int64_t overflow_in_offset
    int64_t overflow_out_offset
    Buffer overflow[1]

    # For its poller.
    bint is_ready
    bint is_hot
    bint expects  # a message is likely soon
    bint paused  # it is not to be read for now
    uint32_t interest


cdef int open_link(Link* link, object end) except -1
cdef void close_link(Link* link) noexcept nogil
cdef int receive(Link* link) except -1 nogil
cdef bint next_message(Link* link, Message* message) except -1 nogil
cdef int put_message(Link* link, Buffer* queue, Message* message) except -1 nogil
cdef int flush(Link* link) except -1 nogil


cdef inline bint has_unread(Link* link) noexcept nogil:
    """Of a ring."""
    return load(link.inward.written) != link.taken
