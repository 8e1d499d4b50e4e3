cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef enum:
    LOGS = 32
    ORDERS = 48  # a block has 2 ** order bytes


cdef struct Header:
    uint64_t changes
    uint64_t size_bytes
    uint64_t used_bytes
    uint64_t buckets  # each is the offset of its first row
    uint64_t bucket_count
    uint64_t row_count
    uint64_t start  # readers are held to this position at least
    uint64_t is_whole  # every log is here, so a worker need not know which has its book
    uint64_t term  # every earlier one is wholly here
    uint64_t frontiers[LOGS]  # of that term: all below is here
    uint64_t unused[ORDERS]


cdef struct Cell:
    uint64_t seqnum
    uint64_t shard


cdef struct Row:  # its key follows it
    uint64_t next_in_bucket
    uint64_t next_in_book
    uint64_t owner  # 0 for a book. For a tag, its book's offset, plus 1 if the tag is a number.
    uint64_t cells
    uint64_t count
    uint64_t floor  # these four are a book's: what lies below is trimmed,
    uint64_t floor_position  # as of this position
    uint32_t tag_count
    uint32_t unswept  # records that were trimmed since its rows were last swept
    uint32_t key_bytes
    uint32_t order  # of its cells


cdef struct Key:
    uint64_t owner
    const char* text
    Py_ssize_t size_bytes
    int64_t number


cdef struct Place:
    int64_t seqnum
    int64_t shard
    int64_t floor
    int64_t position


@cython.final
cdef class Index:
    cdef object memory
    cdef const unsigned char[::1] block
    cdef char* base
    cdef Header* header
    cdef uint64_t size_bytes

    cdef Place locate(self, str book, tag, uint64_t bound, bint forward, uint64_t position, bint is_held)
    cdef void _begin(self) noexcept
    cdef void _end(self) noexcept
    cdef Row* _row(self, uint64_t offset) noexcept
    cdef bint _holds(self, uint64_t offset, uint64_t count, uint64_t each_bytes) noexcept
    cdef bint _covers(self, uint64_t position) noexcept
    cdef int _map(self, uint64_t size_bytes) except -1
    cdef int _search(self, str book, tag, uint64_t bound, bint forward, Row* shelf, Cell* found) except -1
    cdef uint64_t* _bucket(self, uint64_t owner, const char* key, size_t key_bytes) noexcept
    cdef uint64_t _lookup(self, Key* key) noexcept
    cdef uint64_t _take(self, uint32_t order) except 0
    cdef void _give(self, uint64_t offset, uint32_t order) noexcept
    cdef void _link(self, uint64_t offset) noexcept
    cdef int _rehash(self, uint64_t count) except -1
    cdef uint64_t _row_made(self, uint64_t shelf, name) except 0
    cdef int _append(self, uint64_t offset, Cell cell) except -1
    cdef int _move_cells(self, uint64_t offset, uint64_t dropped, uint64_t room) except -1
    cdef int _sweep(self, uint64_t shelf) except -1
    cdef void _remove(self, uint64_t offset) noexcept
