cimport cython

from tailtwin.logbook.cache cimport Cache
from tailtwin.logbook.index cimport Index


@cython.final
cdef class View:
    cdef public Index index
    cdef public Cache cache
    cdef readonly dict unsent_aux
    cdef bint _keeps_aux

    cdef object entry(self, object seqnum)
    cdef bytes aux(self, object seqnum, str name)
    cpdef remember(self, object seqnum, str name, bytes aux)
