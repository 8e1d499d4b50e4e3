cimport cython
from libc.stdint cimport int64_t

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
    cdef int64_t grace_ns
    cdef int grace_lane
    cdef int _lane(self, dict lanes, object length_ns) except -2
