cimport cython

from tailtwin.model.memory cimport Arena
from tailtwin.policies.records cimport FunctionRule


@cython.final
cdef class Rules:
    cdef Arena arena
    cdef FunctionRule* functions
    cdef object group
    cdef tuple function_names
    cdef tuple service_names
    cdef tuple pool_names
    cdef list lane_lengths_ns
    cdef int _lane(self, dict lanes, object length) except -2
