cimport cython
from libc.stdint cimport int64_t, uint32_t

from tailtwin.logbook.journal cimport Journal


@cython.final
cdef class Block:
    cdef public int64_t segment, live_bytes, weighed_at
    cdef readonly object seqnums, offsets, sizes, books

    cdef add(self, int64_t seqnum, uint32_t offset, uint32_t size_bytes, uint32_t book)


@cython.final
cdef class Shard:
    cdef readonly tuple stream
    cdef readonly int64_t ordered, end
    cdef readonly object waiting
    cdef public list blocks


@cython.final
cdef class Archive:
    cdef readonly Journal journal
    cdef readonly dict shards
    cdef readonly object floors
    cdef dict _book_numbers
    cdef object _floor_seqnums, _floor_segments
    cdef bint _dropping

    cpdef Shard shard(self, tuple stream)
    cpdef store(self, Shard shard, list entries)
    cdef Block _moved(self, Shard shard, Block block)
    cdef _read(self, Block block, row)
    cdef _number_of(self, book)
    cdef list _order(self, Shard shard, tuple run)
    cdef _recover(self)
