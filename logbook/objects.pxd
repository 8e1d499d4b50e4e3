from tailtwin.logbook.machine cimport Machine
from tailtwin.logbook.shelf cimport Shelf


cdef class Objects(Machine):
    cdef dict _commits
