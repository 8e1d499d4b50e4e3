cimport cython
from tailtwin.logbook.objects cimport Objects
from tailtwin.logbook.shelf cimport Shelf


@cython.final
cdef class Transaction:
    cdef Objects _objects
    cdef object _snapshot
    cdef object _workflow
    cdef dict _read
    cdef dict _written
    cdef bint _readonly
    cdef bint _has_ended


@cython.final
cdef class Store:
    cdef Objects _objects
    cdef object _workflow
