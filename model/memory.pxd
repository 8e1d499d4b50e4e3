cimport cython


@cython.final
cdef class Arena:
    cdef void* chunks  # each begins with the address of the one before
    cdef char* spare
    cdef size_t spare_bytes
    cdef size_t total_bytes
    cdef void* take(self, size_t size_bytes) except NULL nogil


# Records of one size, reused as they are given back. A reused record is not cleared.
cdef struct Recycler:
    void* arena
    void* unused  # each begins with the address of the next
    size_t size_bytes


cdef void* enlarged(void* block, size_t size_bytes) except NULL nogil


cdef inline void open_recycler(Recycler* recycler, Arena arena, size_t size_bytes) noexcept:
    recycler.arena = <void*>arena
    recycler.size_bytes = size_bytes


cdef inline void* acquire(Recycler* recycler) except NULL nogil:
    cdef void* record = recycler.unused
    if cython.unlikely(not record):
        return (<Arena>recycler.arena).take(recycler.size_bytes)
    recycler.unused = (<void**>record)[0]
    return record


cdef inline void recycle(Recycler* recycler, void* record) noexcept nogil:
    (<void**>record)[0] = recycler.unused
    recycler.unused = record
