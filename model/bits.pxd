from libc.stdint cimport uint64_t

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t word)
    int leading_zeros "__builtin_clzll"(uint64_t word)


cdef inline int highest_bit(uint64_t word) noexcept nogil:
    return 63 - leading_zeros(word)


cdef inline bint has_bit(uint64_t* mask, unsigned index) noexcept nogil:
    return mask[index >> 6] >> (index & 63) & 1


cdef inline void put_bit(uint64_t* mask, unsigned index, bint value) noexcept nogil:
    mask[index >> 6] = mask[index >> 6] & ~(1ULL << (index & 63)) | <uint64_t>value << (index & 63)


cdef inline int next_bit(uint64_t* mask, int words, unsigned start) noexcept nogil:
    """The first set bit from `start` on, going round at the end; -1 if there is none."""
    cdef int _, word = start >> 6
    cdef uint64_t bits = mask[word] & ~0ULL << (start & 63)
    for _ in range(words + 1):
        if bits:
            return word * 64 + lowest_bit(bits)
        word = word + 1 if word + 1 < words else 0
        bits = mask[word]
    return -1
