cimport cython

from tailtwin.model.memory cimport Arena
from tailtwin.model.program cimport FunctionPlan, KindPlan, Op
from tailtwin.model.sampler cimport Sampler


@cython.final
cdef class Plan:
    cdef Arena arena
    cdef FunctionPlan* functions
    cdef KindPlan* kinds
    cdef Sampler mix[1]  # draws an index into `kinds`
    cdef readonly int join_count
    cdef readonly tuple function_names
    cdef readonly tuple kind_names
    cdef Op* _store(self, list instructions, double scale) except NULL
