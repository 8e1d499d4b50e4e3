# What clients, gateways, engines and workers say to each other. docs/protocol.md has the protocol.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    MAX_PAYLOAD_BYTES = 16777216


cdef enum Kind:
    CALL_MESSAGE = 1
    ANSWER_MESSAGE  # to the call with the same tag
    CANCEL_MESSAGE  # to a worker: give up the call with this tag, and answer it
    READY_MESSAGE  # from a worker: it can take calls
    PING_MESSAGE  # any hub answers it
    PONG_MESSAGE


cdef enum Flag:
    MEASURED = 1  # its request counts in the result
    DETACHED = 2  # its caller wants no answer
    VIA_GATEWAY = 4
    WAS_SHED = 8  # of an answer: it, or some call below it, was
    HAS_TRACEBACK = 16  # of a worker's answer: the payload is the traceback of the handler
    AWAITED = 32  # between an engine and a gateway: a worker waits for it
    AT_JOIN = 128  # it asks the gateway to count an arrival at the join numbered `key`


# 64 bytes, in the host's byte order. An answer uses only the fields down to `tag`.
cdef struct Header:
    uint8_t kind
    uint8_t outcome
    uint16_t flags
    uint32_t size_bytes
    uint64_t tag  # the sender's own handle for a call
    int32_t function
    int32_t unused
    uint64_t key  # for its draws
    int64_t request
    int64_t request_started_ns
    int64_t deadline_ns
    int32_t parent  # from a worker: the low half of the tag of the call that makes this one
    int32_t parent_function


cdef struct Message:
    Header header[1]
    const char* payload  # NULL stands for zeros


cdef inline void make_answer(Message* answer, uint64_t tag, int outcome, int flags) noexcept nogil:
    """With no payload as yet."""
    answer.header[0] = Header(ANSWER_MESSAGE, outcome, flags, 0, tag, 0, 0, 0, 0, 0, 0, 0, 0)
    answer.payload = NULL
