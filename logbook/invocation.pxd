from tailtwin.logbook.shelf cimport Cursor, Shelf


cdef class Invocation:
    cdef readonly object port
    cdef Shelf _shelf
    cdef object _log
    cdef object _flow
    cdef str _function
    cdef bytes _payload
    cdef object _heritage
    cdef str _identity
    cdef str _unlogged_use
