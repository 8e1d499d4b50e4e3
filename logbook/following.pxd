cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class _Feed:
    cdef tuple holders
    cdef bint is_own, is_subscribed
    cdef int64_t end, count, turn, overdue
    cdef object entries


@cython.final
cdef class _Log:
    cdef object cut
    cdef list feeds
    cdef int64_t frontier
    cdef bint is_sealed


@cython.final
cdef class Follower:
    cdef readonly object floors, start, held
    cdef object _host, _me, _terms, _index, _on_indexed, _number, _scope
    cdef dict _logs, _cuts, _floors_seen, _own_ends

    cdef _begin_term(self)
    cdef _take_endings(self)
    cdef bint _is_wanted(self, _Log log, shard) except -1
    cdef _follow(self, _Log log, shard)
    cdef _advance(self)
    cdef _merge(self, _Log log, dict books)
