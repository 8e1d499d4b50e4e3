# What a run records of its requests, in either world. `recording.py` says what the columns mean.
# Every column is an int64, and every row begins with its request.

cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.draws cimport derive


cdef enum Stage:
    QUEUE
    RUN_QUEUE
    WAKE_UP
    CHANNEL
    NETWORK
    WORKING
    WAITING_OFF_CORE
    STAGE_COUNT


cdef enum LegKind:
    INBOUND  # from the caller's send until a worker begins
    RUN  # a stretch in which the worker has the attempt in hand
    SLEEP  # one of its waits
    OUTBOUND  # from the worker's end, or the engine's verdict, until the caller has the answer


cdef enum Role:
    WORKER
    ENGINE
    GATEWAY


cdef struct RequestRow:
    int64_t request
    int64_t kind
    int64_t outcome
    int64_t due_ns
    int64_t answered_ns


cdef struct AttemptRow:
    int64_t request
    int64_t id
    int64_t parent
    int64_t function
    int64_t node
    int64_t thread
    int64_t retry
    int64_t detached
    int64_t outcome
    int64_t received_ns
    int64_t dispatched_ns
    int64_t completed_ns


cdef struct LegRow:
    int64_t request
    int64_t attempt
    int64_t kind
    int64_t from_ns
    int64_t to_ns
    int64_t stages_ns[<int>STAGE_COUNT]


cdef struct SliceRow:
    int64_t request  # always -1, so that it is never thinned out
    int64_t node
    int64_t core
    int64_t thread
    int64_t role
    int64_t from_ns
    int64_t to_ns


cdef enum Table:
    REQUESTS
    ATTEMPTS
    LEGS
    SLICES
    TABLE_COUNT


cdef struct Rows:
    int64_t* cells
    size_t width
    size_t count
    size_t capacity


@cython.final
cdef class Recorder:
    cdef Rows tables[<int>TABLE_COUNT]
    cdef size_t used_bytes
    cdef size_t max_bytes
    cdef uint64_t thinning  # a request is kept if its hash has none of these bits
    cdef public bint is_on  # if not, no further request is taken up
    cdef public bint takes_slices

    cdef int add(self, Table table, void* row) except -1 nogil
    cdef void _halve(self) noexcept nogil


cdef inline bint is_sampled(Recorder recorder, int64_t request) noexcept nogil:
    return request < 0 or not derive(0, request) & recorder.thinning
