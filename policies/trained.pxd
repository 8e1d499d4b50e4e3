from tailtwin.policies.staffing cimport Staffing
from tailtwin.policies.threading cimport Threading


cdef struct Choice:
    double from_rps
    Staffing staffing[1]


cdef class Trained(Threading):
    cdef readonly object table
    cdef readonly bint asynchronous
    cdef list best
    cdef Choice* choices
    cdef int choice_count
    cdef int current

    cdef int _prepare(self) except -1
    cdef void _follow(self, double rate_rps) noexcept nogil
