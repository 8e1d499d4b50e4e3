from tailtwin.policies.records cimport CallRecord

cdef int with_call(CallRecord* calls, int queue, int call) noexcept nogil
cdef int without_call(CallRecord* calls, int queue, int call) noexcept nogil

cdef int _meld(CallRecord* calls, int first, int second) noexcept nogil
cdef int _meld_siblings(CallRecord* calls, int first) noexcept nogil
