cimport cython

from tailtwin.model.memory cimport Arena
from tailtwin.policies.records cimport CallRecord, NodeLoad, Pool


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Call:
    cdef CallRecord record[1]  # a copy, so that a policy may keep it
    cdef View view


@cython.final
cdef class PoolView:
    cdef Arena arena  # owns the record
    cdef Pool* record
    cdef readonly int index
    cdef readonly str name


@cython.final
cdef class NodeView:
    cdef Arena arena
    cdef NodeLoad* record
    cdef readonly int index
    cdef readonly str group


@cython.final
cdef class View:
    cdef readonly tuple functions
    cdef readonly tuple services
    cdef readonly int cores
    cdef readonly tuple nodes
    cdef readonly tuple executors
    cdef Arena arena
    cdef Pool* pool_records
    cdef tuple pool_names
    cdef tuple _pool_views
    cdef tuple pool_views(self)
    cdef Call snapshot(self, CallRecord* record)
