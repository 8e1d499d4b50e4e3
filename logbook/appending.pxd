cimport cython
from libc.stdint cimport int64_t


@cython.final
@cython.freelist(256)
cdef class _Call:
    cdef object entry, reply
    cdef int64_t called_ns, size_bytes


@cython.final
cdef class _Lane:
    cdef object log
    cdef readonly tuple holders
    cdef bint is_embedded
    cdef readonly list calls
    cdef int64_t ordered, sent, overdue

    cdef int64_t end(self) noexcept


@cython.final
cdef class Appender:
    cdef object _host, _me, _cache, _timeout_ns, _on_ordered, _shard, _term
    cdef list _lanes
    cdef dict _troubles
    cdef int64_t _unordered_bytes
    cdef bint _is_flushing

    cdef _give_up(self, int64_t before_ns, reason)
    cdef _enqueue(self, _Call call)
    cdef _consider(self, _Lane lane)
    cdef int64_t _send(self, _Lane lane, int64_t first_id, int64_t end_id) except -1
