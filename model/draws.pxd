# Keyed randomness. A draw is a hash of what it is for, so it cannot depend on the order of events.

from libc.stdint cimport int64_t, uint64_t

cdef extern from *:
    """
    #define TAILTWIN_NEVER ((int64_t)1 << 62)
    """
    const int64_t NEVER "TAILTWIN_NEVER"  # a time later than any other, with room to add to it


# What a key is derived for. The steps of a function use their ordinals, from FIRST_STEP up.
cdef enum Purpose:
    FOR_ARRIVALS
    FOR_REQUESTS
    FOR_PLATFORM
    FOR_POLICIES
    FOR_KIND
    FOR_THINKING
    FOR_JOINS
    FOR_ATTEMPTS
    FOR_ERRORS
    FOR_INPUT
    FOR_OUTPUT
    FOR_NETWORK
    FIRST_STEP


cdef inline uint64_t derive(uint64_t key, uint64_t salt) noexcept nogil:
    """The key that lies under `key` at `salt`: that output of a SplitMix64 generator seeded with `key`."""
    key += (salt + 1) * 0x9E3779B97F4A7C15ULL
    key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9ULL
    key = (key ^ (key >> 27)) * 0x94D049BB133111EBULL
    return key ^ (key >> 31)


cdef inline double fraction(uint64_t key) noexcept nogil:
    """A derived key as a number in [0, 1)."""
    return <int64_t>(key >> 11) * (1.0 / 9007199254740992.0)


# For draws that belong to no request, such as a policy's.
cdef struct Stream:
    uint64_t key
    uint64_t drawn


cdef inline uint64_t next_key(Stream* stream) noexcept nogil:
    stream.drawn += 1
    return derive(stream.key, stream.drawn)


cdef inline uint64_t root_key(uint64_t seed, Purpose purpose) noexcept nogil:
    return derive(derive(seed, 0), purpose)
