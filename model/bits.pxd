from libc.stdint cimport uint64_t

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t word)
    int leading_zeros "__builtin_clzll"(uint64_t word)


cdef inline int highest_bit(uint64_t word) noexcept nogil:
    return 63 - leading_zeros(word)


# One bit of a mask.
cdef struct Bit:
    uint64_t* word
    uint64_t only


cdef inline void locate_bit(Bit* bit, uint64_t* mask, unsigned index) noexcept nogil:
    bit.word, bit.only = mask + (index >> 6), 1ULL << (index & 63)


cdef inline void put_bit(Bit* bit, bint value) noexcept nogil:
    bit.word[0] = bit.word[0] & ~bit.only | bit.only & -<uint64_t>value


cdef inline int next_bit(uint64_t* mask, int words, unsigned start) noexcept nogil:
    """The first set bit from `start` on, going round at the end; -1 if there is none."""
    cdef int _, word = start >> 6
    cdef uint64_t bits = mask[word] & ~0ULL << (start & 63)
    if words == 1:
        bits = bits or mask[0]
        return lowest_bit(bits) if bits else -1
    for _ in range(words + 1):
        if bits:
            return word * 64 + lowest_bit(bits)
        word = word + 1 if word + 1 < words else 0
        bits = mask[word]
    return -1
