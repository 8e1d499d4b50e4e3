cimport cython

from tailtwin.policies.dispatcher cimport Dispatcher
from tailtwin.policies.inputs cimport Input

cpdef Dispatcher live_dispatcher(object deployment, int node)


@cython.final
cdef class Transcript:
    cdef readonly int node
    cdef readonly list inputs
    cdef readonly list decisions

    cdef int add_input(self, Dispatcher dispatcher, Input* told) except -1 nogil
    cdef int add(self, Dispatcher dispatcher, object told) except -1
