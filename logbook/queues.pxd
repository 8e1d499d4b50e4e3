cimport cython
from tailtwin.logbook.shards cimport Shards
from tailtwin.logbook.shelf cimport Shelf


@cython.final
cdef class Queue:
    cdef readonly str name
    cdef Shelf _shelf
    cdef Shards _shards
    cdef object _wanted_shards
    cdef object _workflow
