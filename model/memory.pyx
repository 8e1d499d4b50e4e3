"""Memory for the compiled records: taken as it is needed, and freed all at once with its owner."""

cimport cython
from libc.stdlib cimport calloc, free, realloc

from tailtwin.model.errors import InputError

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__  /* It sees an overrun only at the end of a chunk. */
    #define TAILTWIN_MAX_CHUNK_BYTES 0
    #else
    #define TAILTWIN_MAX_CHUNK_BYTES (1 << 20)
    #endif
    """
    const size_t MAX_CHUNK_BYTES "TAILTWIN_MAX_CHUNK_BYTES"

cdef size_t ALIGNMENT_BYTES = 16
cdef size_t MAX_TOTAL_BYTES = 8ULL << 30


@cython.final
cdef class Arena:
    def __dealloc__(self):
        while self.chunks:
            chunk = self.chunks
            self.chunks = (<void**>chunk)[0]
            free(chunk)

    cdef void* take(self, size_t size_bytes) except NULL nogil:
        """Zeroed memory that stays where it is for as long as the arena lives."""
        size_bytes = (size_bytes // ALIGNMENT_BYTES + (size_bytes % ALIGNMENT_BYTES > 0 or size_bytes == 0))
        size_bytes *= ALIGNMENT_BYTES
        if size_bytes > self.spare_bytes:
            # Chunks double, so that a small owner stays small.
            self.spare_bytes = max(size_bytes, min(self.total_bytes, MAX_CHUNK_BYTES))
            self.total_bytes += self.spare_bytes
            if self.total_bytes > MAX_TOTAL_BYTES:
                with gil:
                    raise InputError("the run needs over 8 GB, which is the limit; lower load.max_backlog")
            chunk = calloc(ALIGNMENT_BYTES + self.spare_bytes, 1)
            if not chunk:
                self.spare_bytes = 0
                with gil:
                    raise MemoryError()
            (<void**>chunk)[0] = self.chunks
            self.chunks = chunk
            self.spare = <char*>chunk + ALIGNMENT_BYTES
        self.spare += size_bytes
        self.spare_bytes -= size_bytes
        return self.spare - size_bytes


cdef void* enlarged(void* block, size_t size_bytes) except NULL nogil:
    """`realloc`, for the tables that are addressed by index and so may move."""
    block = realloc(block, size_bytes)
    if not block:
        with gil:
            raise MemoryError()
    return block
