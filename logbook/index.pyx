"""The log index: a sorted row of sequence numbers for each LogBook, and for each of its tags.

All of it lies in one block of memory, linked by offsets. The engine writes it, and its workers read it in
place. `changes` is odd during a write; a reader checks every offset that it follows, and starts again if
`changes` has moved.
"""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from tailtwin.logbook.sharing cimport fence, hashed, load, store

from tailtwin.logbook import seqnums

cdef enum:
    FIRST_BYTES = 16384
    FIRST_BUCKETS = 64
    TRIES = 2000

cdef int POSITION_BITS = seqnums.POSITION_BITS
assert LOGS == seqnums.MAX_LOGS


cdef inline int set_key(Key* key, uint64_t book, object name) except -1:
    if isinstance(name, str):
        key.owner, key.text = book, PyUnicode_AsUTF8AndSize(name, &key.size_bytes)
    else:
        key.number = <unsigned long long>(name & 0xFFFFFFFFFFFFFFFF)
        key.owner, key.text, key.size_bytes = book + 1, <char*>&key.number, sizeof(int64_t)
    return 0


cdef inline uint32_t order_of(uint64_t size_bytes) noexcept:
    cdef uint32_t order = 4
    while 1ULL << order < size_bytes:
        order += 1
    return order


cdef inline uint64_t first_from(Cell* cells, uint64_t count, uint64_t seqnum) noexcept:
    cdef uint64_t low = 0, middle
    if count and cells[count - 1].seqnum < seqnum:
        return count
    while low < count:
        middle = (low + count) // 2
        if cells[middle].seqnum < seqnum:
            low = middle + 1
        else:
            count = middle
    return low


@cython.final
cdef class Index:
    """`memory(size_bytes)` gives the block, grown to that size with zeros."""

    def __init__(self, memory):
        self.memory = memory
        self._map(FIRST_BYTES)

    def find(self, str book, tag, uint64_t bound, bint forward, uint64_t position, bint is_held=False):
        """The first record from `bound` on, or the last before it: `(seqnum, shard, floor, position)`.

        `seqnum` is 0 if there is no such record. The whole is `None` if the index is behind the reader, or
        lacks some logs and the reader does not know that the book's `is_held`.
        """
        place = self.locate(book, tag, bound, forward, position, is_held)
        return (place.seqnum, place.shard, place.floor, place.position) if place.position else None

    cdef Place locate(self, str book, tag, uint64_t bound, bint forward, uint64_t position, bint is_held):
        """Like `find`, with a position of 0 for `None`."""
        cdef Cell found
        cdef Row shelf
        cdef uint64_t changes
        cdef bint is_ready
        for _ in range(TRIES):
            changes = load(&self.header.changes)
            if changes % 2:
                continue
            if self.header.size_bytes > self.size_bytes:
                self._map(self.header.size_bytes)
            self._search(book, tag, bound, forward, &shelf, &found)
            is_ready = self._covers(position) and self._covers(shelf.floor_position)
            is_ready = is_ready and self.header.start and self._covers(self.header.start)
            is_ready = is_ready and (is_held or self.header.is_whole)
            fence()
            if load(&self.header.changes) == changes:
                position = max(position, shelf.floor_position, found.seqnum + 1)
                return Place(found.seqnum, found.shard, shelf.floor, position if is_ready else 0)
        return Place(0, 0, 0, 0)

    def clear(self):
        """Forget everything, and answer nobody until `open` is called."""
        self._begin()
        memset(&self.header.used_bytes, 0, sizeof(Header) - 2 * sizeof(uint64_t))
        self.header.size_bytes, self.header.used_bytes = self.size_bytes, sizeof(Header)
        self._rehash(FIRST_BUCKETS)
        self._end()

    def open(self, uint64_t start, bint is_whole):
        self.header.is_whole = is_whole
        store(&self.header.start, start)

    def begin_term(self, uint64_t term):
        self._begin()
        self.header.term = term
        for log in range(LOGS):
            self.header.frontiers[log] = (term * LOGS + log) << POSITION_BITS
        self._end()

    def reach(self, uint64_t frontier):
        store(self.header.frontiers + (frontier >> POSITION_BITS) % LOGS, frontier)

    def add(self, uint64_t seqnum, uint64_t shard, str book, tuple tags):
        """Each log's records come in order."""
        self._begin()
        try:
            shelf = self._row_made(0, book)
            if seqnum >= self._row(shelf).floor:
                self._append(shelf, Cell(seqnum, shard))
                for tag in tags:
                    self._append(self._row_made(shelf, tag), Cell(seqnum, shard))
            self.header.frontiers[(seqnum >> POSITION_BITS) % LOGS] = seqnum + 1
        finally:
            self._end()

    def trim(self, str book, uint64_t floor, uint64_t position):
        cdef Row* row
        self._begin()
        try:
            shelf = self._row_made(0, book)
            row = self._row(shelf)
            if floor > row.floor:
                cells = <Cell*>(self.base + row.cells)
                row.unswept += first_from(cells, row.count, floor) - first_from(cells, row.count, row.floor)
                row.floor, row.floor_position = floor, position
                # A sweep visits every row and moves what is kept, so it waits for enough to pay for that.
                if 4ULL * row.unswept >= row.count + row.tag_count:
                    self._sweep(shelf)
        finally:
            self._end()

    @property
    def used_bytes(self):
        return self.header.used_bytes

    cdef void _begin(self) noexcept:
        store(&self.header.changes, self.header.changes + 1)
        fence()

    cdef void _end(self) noexcept:
        store(&self.header.changes, self.header.changes + 1)

    cdef Row* _row(self, uint64_t offset) noexcept:
        return <Row*>(self.base + offset)

    cdef bint _holds(self, uint64_t offset, uint64_t count, uint64_t each_bytes) noexcept:
        return offset <= self.size_bytes and count <= (self.size_bytes - offset) // each_bytes

    cdef bint _covers(self, uint64_t position) noexcept:
        cdef uint64_t log = position >> POSITION_BITS
        return log // LOGS < self.header.term or position <= self.header.frontiers[log % LOGS]

    cdef int _map(self, uint64_t size_bytes) except -1:
        self.block = None
        self.block = self.memory(size_bytes)
        self.base, self.size_bytes = <char*>&self.block[0], size_bytes
        self.header = <Header*>self.base
        return 0

    cdef int _search(self, str book, tag, uint64_t bound, bint forward, Row* shelf, Cell* found) except -1:
        cdef Key key
        found[0] = Cell(0, 0)
        shelf.floor = shelf.floor_position = 0
        set_key(&key, 0, book)
        cdef uint64_t offset = self._lookup(&key)
        if offset:
            shelf[0] = self._row(offset)[0]
            if tag is not None:
                set_key(&key, offset, tag)
                offset = self._lookup(&key)
        if not offset:
            return 0
        cdef Row row = self._row(offset)[0]
        fence()
        if self._holds(row.cells, row.count, sizeof(Cell)):
            cells = <Cell*>(self.base + row.cells)
            place = first_from(cells, row.count, max(bound, shelf.floor)) - (not forward)
            if place < row.count and cells[place].seqnum >= shelf.floor:
                found[0] = cells[place]
        return 0

    cdef uint64_t* _bucket(self, uint64_t owner, const char* key, size_t key_bytes) noexcept:
        cdef uint64_t buckets = load(&self.header.buckets), count = load(&self.header.bucket_count)
        if not count or not self._holds(buckets, count, sizeof(uint64_t)):
            return NULL
        return <uint64_t*>(self.base + buckets) + (hashed(owner, key, key_bytes) & (count - 1))

    cdef uint64_t _lookup(self, Key* key) noexcept:
        cdef uint64_t* link = self._bucket(key.owner, key.text, key.size_bytes)
        cdef uint64_t offset = load(link) if link else 0
        for _ in range(self.header.row_count):  # A reader may meet a cycle.
            if not offset or not self._holds(offset, sizeof(Row) + key.size_bytes, 1):
                break
            row = self._row(offset)
            if row.owner == key.owner and row.key_bytes == key.size_bytes:
                if not memcmp(row + 1, key.text, key.size_bytes):
                    return offset
            offset = load(&row.next_in_bucket)
        return 0

    cdef uint64_t _take(self, uint32_t order) except 0:
        """A block's offset. The memory may move, which spoils every pointer."""
        cdef uint64_t offset = self.header.unused[order]
        if offset:
            self.header.unused[order] = (<uint64_t*>(self.base + offset))[0]
            return offset
        offset = self.header.used_bytes
        if offset + (1ULL << order) > self.size_bytes:
            self._map(1ULL << order_of(offset + (1ULL << order)))
            self.header.size_bytes = self.size_bytes
        self.header.used_bytes += 1ULL << order
        return offset

    cdef void _give(self, uint64_t offset, uint32_t order) noexcept:
        if offset:
            (<uint64_t*>(self.base + offset))[0] = self.header.unused[order]
            self.header.unused[order] = offset

    cdef void _link(self, uint64_t offset) noexcept:
        row = self._row(offset)
        link = self._bucket(row.owner, <char*>(row + 1), row.key_bytes)
        row.next_in_bucket, link[0] = link[0], offset

    cdef int _rehash(self, uint64_t count) except -1:
        cdef uint64_t old = self.header.buckets, old_count = self.header.bucket_count, offset, following
        buckets = self._take(order_of(count * sizeof(uint64_t)))
        memset(self.base + buckets, 0, count * sizeof(uint64_t))
        self.header.buckets, self.header.bucket_count = buckets, count
        for bucket in range(old_count):
            offset = (<uint64_t*>(self.base + old))[bucket]
            while offset:
                following = self._row(offset).next_in_bucket
                self._link(offset)
                offset = following
        self._give(old, order_of(old_count * sizeof(uint64_t)))
        return 0

    cdef uint64_t _row_made(self, uint64_t shelf, name) except 0:
        cdef Key key
        set_key(&key, shelf, name)
        offset = self._lookup(&key)
        if offset:
            return offset
        if self.header.row_count == self.header.bucket_count:
            self._rehash(2 * self.header.bucket_count)
        offset = self._take(order_of(sizeof(Row) + key.size_bytes))
        row = self._row(offset)
        memset(row, 0, sizeof(Row))
        memcpy(row + 1, key.text, key.size_bytes)
        row.owner, row.key_bytes = key.owner, key.size_bytes
        self._link(offset)
        self.header.row_count += 1
        if shelf:
            row.next_in_book, self._row(shelf).next_in_book = self._row(shelf).next_in_book, offset
            self._row(shelf).tag_count += 1
        return offset

    cdef int _append(self, uint64_t offset, Cell cell) except -1:
        row = self._row(offset)
        if (row.count + 1) * sizeof(Cell) > 1ULL << row.order:
            self._move_cells(offset, 0, row.count + 1)
            row = self._row(offset)
        (<Cell*>(self.base + row.cells))[row.count] = cell
        row.count += 1
        return 0

    cdef int _move_cells(self, uint64_t offset, uint64_t dropped, uint64_t room) except -1:
        order = order_of(room * sizeof(Cell))
        cells = self._take(order)
        row = self._row(offset)
        row.count -= dropped
        memcpy(self.base + cells, <Cell*>(self.base + row.cells) + dropped, row.count * sizeof(Cell))
        self._give(row.cells, row.order)
        row.cells, row.order = cells, order
        return 0

    cdef int _sweep(self, uint64_t shelf) except -1:
        """Drop a book's trimmed cells, and the rows of the tags that have no others."""
        cdef uint64_t offset = shelf, previous = shelf, floor = self._row(shelf).floor, following
        self._row(shelf).unswept = 0
        while offset:
            row = self._row(offset)
            following = row.next_in_book
            dropped = first_from(<Cell*>(self.base + row.cells), row.count, floor)
            if dropped == row.count and offset != shelf:
                self._row(previous).next_in_book = following
                self._row(shelf).tag_count -= 1
                self._remove(offset)
            else:
                if dropped:
                    self._move_cells(offset, dropped, row.count - dropped)
                previous = offset
            offset = following
        return 0

    cdef void _remove(self, uint64_t offset) noexcept:
        row = self._row(offset)
        link = self._bucket(row.owner, <char*>(row + 1), row.key_bytes)
        while link[0] != offset:
            link = &self._row(link[0]).next_in_bucket
        link[0] = row.next_in_bucket
        self.header.row_count -= 1
        self._give(row.cells, row.order)
        self._give(offset, order_of(sizeof(Row) + row.key_bytes))
