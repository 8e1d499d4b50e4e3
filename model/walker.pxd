from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Recycler
from tailtwin.model.program cimport Action, Op, Strand, Walk

cdef void begin_walk(Walk* walk, Op* ops, uint64_t key, uint64_t request_key) noexcept nogil
cdef int next_need(Walk* walk, Action* action, Recycler* strands) except -1 nogil
cdef bint has_need(Walk* walk, Recycler* strands) noexcept nogil
cdef void resume(Walk* walk, Strand* strand, bint succeeded) noexcept nogil
cdef int arrive_at_join(Walk* walk, int64_t arrivals, Recycler* strands) except -1 nogil

cdef int _play(Walk* walk, Op* op, Action* action, Recycler* strands) except -1 nogil
cdef void _make_ready(Walk* walk, Strand* strand) noexcept nogil
cdef int _branch(
    Walk* walk, Op* op, uint64_t key, int64_t first, int64_t end, Recycler* strands
) except -1 nogil
cdef void _end_round(Walk* walk, Strand* strand, Recycler* strands) noexcept nogil
