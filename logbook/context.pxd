cimport cython
from tailtwin.logbook.invocation cimport Invocation


@cython.final
cdef class LogContext(Invocation):
    cdef readonly object random
    cdef object _binding
    cdef object _script
