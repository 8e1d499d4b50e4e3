# A queue of bytes. All zeros is an empty one.

from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from tailtwin.model.memory cimport enlarged

cdef enum:
    KEPT_BYTES = 262144  # an empty buffer gives back any more than this


cdef struct Buffer:
    char* block
    size_t start
    size_t end
    size_t capacity


cdef inline size_t length(Buffer* buffer) noexcept nogil:
    return buffer.end - buffer.start


cdef inline char* front(Buffer* buffer) noexcept nogil:
    return buffer.block + buffer.start


cdef inline void release(Buffer* buffer) noexcept nogil:
    free(buffer.block)
    memset(buffer, 0, sizeof(Buffer))


cdef inline void trim(Buffer* buffer) noexcept nogil:
    if buffer.start == buffer.end:
        buffer.start = buffer.end = 0
        if buffer.capacity > KEPT_BYTES:
            release(buffer)


cdef inline char* room(Buffer* buffer, size_t size_bytes) except NULL nogil:
    """Where that many bytes can be written; `end` is then moved past them. What it holds may move."""
    cdef size_t held = length(buffer)
    if buffer.end + size_bytes >= buffer.capacity:
        if buffer.start and buffer.start >= held:
            memmove(buffer.block, front(buffer), held)
            buffer.start, buffer.end = 0, held
        if buffer.end + size_bytes >= buffer.capacity:
            buffer.block = <char*>enlarged(buffer.block, 2 * buffer.end + size_bytes + 256)
            buffer.capacity = 2 * buffer.end + size_bytes + 256
    return buffer.block + buffer.end


cdef inline int append(Buffer* buffer, const void* source, size_t size_bytes) except -1 nogil:
    """With no source, zeros."""
    if source:
        memcpy(room(buffer, size_bytes), source, size_bytes)
    else:
        memset(room(buffer, size_bytes), 0, size_bytes)
    buffer.end += size_bytes
    return 0


cdef inline int move_all(Buffer* source, Buffer* target) except -1 nogil:
    if not length(target):
        source[0], target[0] = target[0], source[0]
    elif length(source):
        append(target, front(source), length(source))
    source.start = source.end
    trim(source)
    return 0
