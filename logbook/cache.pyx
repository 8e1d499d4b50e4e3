"""The cache of records and auxiliary data: a ring that forgets the oldest first.

The engine writes it, and its workers read it in place with no lock. The writer moves the head before it
overwrites anything, so a reader that finds the head unmoved past its item has a true copy.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

from tailtwin.logbook.sharing cimport fence, hashed, load, store

cdef enum:
    WAYS = 8  # slots of a bucket, which is one cache line
    BYTES_PER_BUCKET = 1024
    MARK_BITS = 12  # of a slot: some of its key's hash, beneath the item's place in words


@cython.final
cdef class Cache:
    """Values by sequence number and name, in `memory`, which starts as zeros."""

    def __init__(self, memory):
        self.memory = memory
        self.buckets = len(self.memory) // BYTES_PER_BUCKET
        if self.buckets:
            self.head = <uint64_t*>&self.memory[0]
            self.slots = self.head + WAYS
            self.ring = <char*>(self.slots + self.buckets * WAYS)
            self.ring_bytes = (len(self.memory) - (self.ring - <char*>self.head)) // 8 * 8

    cpdef bytes get(self, uint64_t seqnum, str name):
        cdef Py_ssize_t name_bytes
        cdef const char* key = PyUnicode_AsUTF8AndSize(name, &name_bytes)
        cdef uint64_t code = hashed(seqnum, key, name_bytes), place
        cdef Item* item
        if not self.buckets:
            return None
        for way in range(WAYS):
            place = self._match(load(self._bucket(code) + way), code, seqnum, key, name_bytes)
            if place:
                item = self._item(place)
                size_bytes = min(item.value_bytes, self._room(place) - name_bytes)
                value = PyBytes_FromStringAndSize(<char*>(item + 1) + name_bytes, size_bytes)
                fence()
                return value if self._is_kept(place) else None
        return None

    def put(self, uint64_t seqnum, str name not None, bytes value not None):
        cdef Py_ssize_t name_bytes
        cdef const char* key = PyUnicode_AsUTF8AndSize(name, &name_bytes)
        cdef uint64_t code = hashed(seqnum, key, name_bytes)
        cdef uint64_t size_bytes = (sizeof(Item) + name_bytes + len(value) + 7) // 8 * 8
        if not self.buckets:
            return
        cdef uint64_t* bucket = self._bucket(code)
        cdef uint64_t* slot = bucket
        for way in range(WAYS):
            if self._match(bucket[way], code, seqnum, key, name_bytes):
                slot = bucket + way
                store(slot, 0)
                break
            if bucket[way] < slot[0]:
                slot = bucket + way
        if size_bytes > self.ring_bytes // 2:
            return
        cdef uint64_t place = max(self.head[0], self.ring_bytes)
        if place % self.ring_bytes + size_bytes > self.ring_bytes:
            place += self.ring_bytes - place % self.ring_bytes
        store(self.head, place + size_bytes)
        fence()
        cdef Item* item = self._item(place)
        item[0] = Item(seqnum, name_bytes, len(value))
        memcpy(item + 1, key, name_bytes)
        memcpy(<char*>(item + 1) + name_bytes, <const char*>value, len(value))
        store(slot, place // 8 << MARK_BITS | code >> (64 - MARK_BITS))

    cdef uint64_t* _bucket(self, uint64_t code) noexcept:
        return self.slots + code % self.buckets * WAYS

    cdef Item* _item(self, uint64_t place) noexcept:
        return <Item*>(self.ring + place % self.ring_bytes)

    cdef uint64_t _room(self, uint64_t place) noexcept:
        """What lies between an item's header and the ring's end: an overwritten size may claim more."""
        return self.ring_bytes - place % self.ring_bytes - sizeof(Item)

    cdef bint _is_kept(self, uint64_t place) noexcept:
        return load(self.head) <= place + self.ring_bytes

    cdef uint64_t _match(
        self, uint64_t slot, uint64_t code, uint64_t seqnum, const char* key, size_t key_bytes
    ) noexcept:
        """The place of a slot's item if it has this key, and otherwise 0."""
        cdef uint64_t place = (slot >> MARK_BITS) * 8
        if not slot or slot % (1 << MARK_BITS) != code >> (64 - MARK_BITS) or not self._is_kept(place):
            return 0
        cdef Item* item = self._item(place)
        if item.seqnum != seqnum or item.name_bytes != key_bytes or key_bytes > self._room(place):
            return 0
        return 0 if memcmp(item + 1, key, key_bytes) else place
