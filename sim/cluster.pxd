cimport cython

from tailtwin.model.memory cimport Arena
from tailtwin.model.plan cimport Plan
from tailtwin.model.recorder cimport Recorder
from tailtwin.policies.router cimport Router
from tailtwin.policies.rules cimport Rules
from tailtwin.sim.clients cimport Clients
from tailtwin.sim.hardware cimport Domain, Tunables
from tailtwin.sim.messages cimport Thread
from tailtwin.sim.records cimport Wiring, World
from tailtwin.sim.scripts cimport Scripts


@cython.final
cdef class Cluster:
    cdef World world[1]
    cdef Tunables tunables[1]
    cdef Arena arena
    cdef Plan plan
    cdef readonly Scripts scripts
    cdef object deployment
    cdef object on_settled
    cdef Recorder recorder
    cdef readonly Clients clients
    cdef readonly Router router
    cdef readonly list dispatchers
    cdef list crews
    cdef readonly dict schedulers  # of the nodes that have executors, by number

    cdef int _open_world(self) except -1
    cdef int _add_node(self, Rules rules, Wiring* wiring) except -1
    cdef int _add_executors(self, Rules rules, Wiring* wiring) except -1
    cdef int _swap_executors(self, int number, str kind, object chosen) except -1
    cdef int _add_gateway(self, str place) except -1
    cdef Domain* _new_machine(self, int number, list domain_sizes) except NULL
    cdef Thread* _new_threads(self, int count) except NULL
