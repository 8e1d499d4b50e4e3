from tailtwin.policies.policy cimport Policy
from tailtwin.policies.records cimport Pool
from tailtwin.policies.table cimport CallTable

cdef int catch_up(Policy policy, CallTable calls, Pool* mid_tier_of=*) except -1
