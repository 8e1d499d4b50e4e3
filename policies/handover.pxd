from tailtwin.policies.policy cimport Policy
from tailtwin.policies.table cimport CallTable

cdef int catch_up(Policy policy, CallTable calls) except -1
