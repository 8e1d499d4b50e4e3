from tailtwin.policies.records cimport CallRecord, Queue


cdef void add_call(CallRecord* calls, Queue* queue, int call) noexcept nogil
cdef void remove_call(CallRecord* calls, Queue* queue, int call) noexcept nogil

cdef bint precedes(CallRecord* one, CallRecord* other) noexcept nogil
cdef int _meld(CallRecord* calls, int first, int second) noexcept nogil
cdef int _meld_siblings(CallRecord* calls, int first) noexcept nogil
