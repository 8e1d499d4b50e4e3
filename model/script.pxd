cimport cython
from libc.stdint cimport int64_t, uint64_t


cdef enum AskKind:
    ASK_WORK
    ASK_WAIT
    ASK_CALL
    ASK_GATHER  # of the awaitables in `subject`
    ASK_EVENT  # `subject` is something of the world's own, such as a SimPy event or an asyncio future


cdef class Script
cdef class Strand


@cython.final
cdef class Ask:
    cdef AskKind kind
    cdef Script script
    cdef Strand strand  # that waits for it
    cdef uint64_t key
    cdef int64_t amount_ns
    cdef int function
    cdef bint detach
    cdef bint gateway
    cdef bint awaited
    cdef bytes payload
    cdef readonly object subject


@cython.final
cdef class Strand:
    cdef object coroutine
    cdef uint64_t key
    cdef uint64_t draws
    cdef Strand parent
    cdef Strand next_ready
    cdef Ask awaiting
    cdef object value  # to send it next or, once it has ended, its result
    cdef object error
    cdef list branches
    cdef int unfinished
    cdef bint ended
    cdef object carrier  # on the live engine: its asyncio task


cdef class Script:
    cdef readonly object handlers
    cdef readonly int64_t request
    cdef int index  # of its function
    cdef Strand body
    cdef Strand running
    cdef Strand ready
    cdef Strand last_ready
    cdef bint finished
    cdef bytes output  # stays None if the handler fails
    cdef object failure  # what it raised then, unless that was a callee's failure
    cdef dict __dict__
    cdef object __weakref__

    cdef int begin(self, handlers, int function, int64_t request, uint64_t key, bytes payload) except -1
    cdef Ask next_ask(self)
    cdef int settle(self, Ask ask, object value, object error) except -1
    cdef int answer(self, Ask ask, str outcome, bytes output) except -1
    cpdef Ask event(self, object subject)
    cdef int make_ready(self, Strand strand) except -1

    # For each world to override.
    cdef Ask step(self, Strand strand)
    cdef Ask foreign(self, object yielded)
    cdef object adopt(self, Ask ask)

    cdef uint64_t _next_key(self) noexcept
    cdef Ask _ask(self, AskKind kind)
    cdef Ask _timed(self, AskKind kind, object time)
    cdef int _fork(self, Strand strand, Ask ask) except -1
    cdef int _end(self, Strand strand) except -1
