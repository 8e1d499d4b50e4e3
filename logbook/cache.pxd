cimport cython
from libc.stdint cimport uint32_t, uint64_t


cdef struct Item:
    uint64_t seqnum
    uint32_t name_bytes
    uint32_t value_bytes


@cython.final
cdef class Cache:
    cdef const unsigned char[::1] memory
    cdef uint64_t* head  # all the bytes that were ever written, plus one turn of the ring
    cdef uint64_t* slots
    cdef char* ring
    cdef uint64_t buckets
    cdef uint64_t ring_bytes

    cpdef bytes get(self, uint64_t seqnum, str name)
    cdef uint64_t* _bucket(self, uint64_t code) noexcept
    cdef Item* _item(self, uint64_t place) noexcept
    cdef uint64_t _room(self, uint64_t place) noexcept
    cdef bint _is_kept(self, uint64_t place) noexcept
    cdef uint64_t _match(
        self, uint64_t slot, uint64_t code, uint64_t seqnum, const char* key, size_t key_bytes
    ) noexcept
