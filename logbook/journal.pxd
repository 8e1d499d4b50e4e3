cimport cython
from libc.stdint cimport int64_t, uint32_t


@cython.final
cdef class _Part:
    cdef int64_t segment, offset, written_bytes
    cdef bytearray content


@cython.final
cdef class Journal:
    cdef readonly object segment_bytes, segment, oldest, trouble
    cdef readonly dict sizes
    cdef object _host, _disk, _on_trouble, _waiting
    cdef list _parts
    cdef bint _busy, _is_behind

    cpdef int64_t append(self, bytes content) except -1
    cpdef bytes read(self, int64_t segment, int64_t offset, int64_t content_bytes)
    cpdef when_durable(self, callback)
    cpdef retry(self)
    cdef _write(self, _Part part, int64_t size_bytes)


cdef _checksum(bytes content, uint32_t segment, uint32_t offset, uint32_t durable_bytes, uint32_t oldest)
cdef tuple _parse(bytes source, int64_t at, int64_t segment, int64_t offset)
