# A tape as the walker reads it; `tape.py` describes it.
#
# The low half of a call's key names the body to run. Every world carries keys already, so none needs to know
# of tapes. Any other key, such as a retry's, draws one of the function's bodies.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from tailtwin.model.draws cimport fraction


# As `tape.Verb`.
cdef enum:
    END_STEP  # of a body or a branch
    OWN_STEP  # own time, of which the function's CPU share is work
    WAIT_STEP
    CALL_STEP
    DETACH_STEP
    FORK_STEP  # so many of the following steps are a branch
    JOIN_STEP  # wait for the branches


cdef enum:
    VERB_BITS = 3


cdef struct Bodies:
    const int64_t* steps
    const int* first_step  # these two by body
    const int* pool
    const int* first_body  # these two by pool
    const int* function  # the scenario's
    const int* entry  # these two by request
    const int* kind
    int64_t request_count
    bint replays  # a call runs the very body that was recorded


# A function's part of them.
cdef struct OwnBodies:
    Bodies* every
    int first
    int count
    int entries
    double scale
    double cpu_share


cdef inline uint64_t key_naming(int body, uint64_t key) noexcept nogil:
    return key >> 32 << 32 | <uint32_t>body


cdef inline int one_of(int first, int count, uint64_t key) noexcept nogil:
    return first + <int>(fraction(key) * count)


cdef inline int body_named(OwnBodies* own, uint64_t key) noexcept nogil:
    if <uint32_t>(key - own.first) < <uint32_t>own.count:
        return <int><uint32_t>key
    return one_of(own.first, own.count, key)


cdef inline uint64_t callee_key(Bodies* bodies, int recorded, uint64_t key) noexcept nogil:
    if bodies.replays:
        return key_naming(recorded, key)
    cdef const int* bounds = bodies.first_body + bodies.pool[recorded]
    return key_naming(one_of(bounds[0], bounds[1] - bounds[0], key), key)
