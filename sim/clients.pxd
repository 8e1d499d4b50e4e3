cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.arrivals cimport Arrivals
from tailtwin.model.plan cimport Plan
from tailtwin.model.sampler cimport Sampler
from tailtwin.model.series cimport Series
from tailtwin.policies.records cimport Outcome
from tailtwin.sim.connections cimport Connections
from tailtwin.sim.messages cimport Task, Thread
from tailtwin.sim.records cimport Request, World
from tailtwin.sim.timeline cimport Alarm


@cython.final
cdef class Clients:
    cdef World* world
    cdef Plan plan
    cdef Arrivals arrivals
    cdef Connections connections  # None unless the load is paced
    cdef public Series series
    cdef uint64_t key
    cdef Alarm alarm[1]
    cdef int64_t closed_loop  # its clients; 0 for an open load
    cdef Sampler think[1]
    cdef bint is_awake  # a local generator has an answer in hand
    cdef int64_t timeless_turns
    cdef int64_t last_due_ns
    cdef public int64_t measure_from_ns
    cdef public int64_t end_ns  # nothing is sent from then on
    cdef public int64_t max_backlog
    cdef public object on_refusals  # called at the first refusal, and when they reach max_backlog
    cdef list listeners
    cdef bint has_listeners
    cdef readonly int64_t arrived  # these three count the warm-up too
    cdef readonly int64_t completed
    cdef readonly int64_t refused

    cdef int open(self, World* world, Plan plan, object scenario) except -1
    cdef int answered(self, Request* request) except -1 nogil
    cdef int on_due(self) except -1 nogil
    cdef int send(self, int64_t number) except -1 nogil

    cdef int _refuse(self, Request* request) except -1 nogil
    cdef int _notify(self, Request* request, Outcome outcome) except -1 nogil
    cdef int _think(self, int64_t number) except -1 nogil
    cdef inline int _set_alarm(self) except -1 nogil


cdef int on_response(Thread* thread, Task* task) except -1 nogil
cdef int on_generator_timer(Thread* thread, Task* task) except -1 nogil
cdef int _send_calls(World* world, Request* request) except -1 nogil
cdef int _on_timer_set(Thread* thread, Task* task) except -1 nogil
cdef int _submit(World* world, Request* request) except -1 nogil
cdef int _on_alarm(void* target) except -1 nogil
cdef int _on_thought(void* target) except -1 nogil
