# What the index and the cache need in order to be read by other processes while one writes them.

from libc.stdint cimport uint64_t

cdef extern from *:
    """
    #define tailtwin_fence() __atomic_thread_fence(__ATOMIC_ACQ_REL)
    #define tailtwin_load(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define tailtwin_store(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    """
    void fence "tailtwin_fence"() noexcept nogil
    uint64_t load "tailtwin_load"(uint64_t* place) noexcept nogil
    void store "tailtwin_store"(uint64_t* place, uint64_t value) noexcept nogil


cdef inline uint64_t hashed(uint64_t seed, const char* key, size_t size_bytes) noexcept nogil:
    """FNV-1a, stirred. Python's own hash differs from one process to the next."""
    cdef uint64_t state = seed * 0x9E3779B97F4A7C15ULL
    for index in range(size_bytes):
        state = (state ^ <unsigned char>key[index]) * 0x100000001B3ULL
    state = (state ^ (state >> 32)) * 0xBF58476D1CE4E5B9ULL
    return state ^ (state >> 29)
