cimport cython

from tailtwin.policies.core_table cimport CoreTable
from tailtwin.policies.tasks cimport Executor
from tailtwin.policies.views cimport View


@cython.final
cdef class CoreView:
    cdef CoreTable table
    cdef Executor* record
    cdef View view
    cdef readonly int index
