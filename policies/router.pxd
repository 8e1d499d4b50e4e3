cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.memory cimport Arena
from tailtwin.policies.balancer cimport Balancer
from tailtwin.policies.hooks cimport Hook
from tailtwin.policies.records cimport Candidates, NodeLoad, Origin, Outcome
from tailtwin.policies.table cimport CallTable
from tailtwin.policies.views cimport View


@cython.final
cdef class Router:
    cdef Arena arena
    cdef CallTable calls
    cdef NodeLoad* nodes
    cdef Candidates* candidates  # by function
    cdef readonly View view
    cdef readonly Balancer balancer
    cdef list hosts_of  # by function: the views of its nodes, serving or not
    cdef set absent
    cdef dict listeners  # the scalers, by group
    cdef unsigned overheard  # the hooks that they listen to
    cdef int64_t received
    cdef int64_t cap  # calls in flight for each node that serves; 0 is none
    cdef int64_t room  # under the cap
    cdef int first_held  # linked through `later`
    cdef int last_held

    cdef int arrive(self, Origin* origin, bint capped, int64_t now_ns) except -2 nogil
    cdef int complete(self, int call, Outcome outcome, int64_t now_ns) except -2 nogil

    cdef list _add_nodes(self, object deployment)
    cdef int _find_candidates(self, object deployment, list nodes_by_group) except -1
    cdef int _list_serving(self) except -1
    cdef int _tell_listeners(self, Hook hook, int call, int64_t now_ns) except -1 nogil
    cdef inline int _route(self, int call, int64_t now_ns) except -1 nogil
    cdef inline int _tell(self, Hook hook, int call, int64_t now_ns) except -1 nogil
