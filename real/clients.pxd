cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.arrivals cimport Arrivals
from tailtwin.model.memory cimport Arena, Recycler
from tailtwin.model.plan cimport Plan
from tailtwin.model.sampler cimport Sampler
from tailtwin.model.series cimport Series
from tailtwin.policies.tally cimport Tally
from tailtwin.real.alarms cimport Alarms
from tailtwin.real.connections cimport Connections, Request
from tailtwin.real.links cimport Link
from tailtwin.real.marks cimport Mark, Marker, MarkKind
from tailtwin.real.poller cimport Poller


@cython.final
cdef class Clients:
    cdef Plan plan
    cdef public list answers  # if set: the number, due time, latency and outcome of each measured request
    cdef Arena arena
    cdef Poller poller
    cdef public Marker marker  # None unless the run is recorded
    cdef Arrivals arrivals
    cdef Connections connections  # None unless the load is paced
    cdef Link* links  # one to each of the gateway's threads
    cdef int link_count
    cdef int next_link
    cdef Recycler requests[1]
    cdef Alarms thinking[1]
    cdef Sampler think[1]
    cdef int64_t closed_loop
    cdef uint64_t key
    cdef int64_t max_backlog
    cdef object rate_changes

    # On the run's own clock, which starts at `start_ns` of the engine's.
    cdef readonly int64_t start_ns
    cdef readonly int64_t measure_from_ns
    cdef readonly int64_t end_ns
    cdef int64_t next_sample_ns
    cdef int64_t sample_gap_ns

    cdef public bint stopped
    cdef readonly bint has_sent_all  # it may be behind the clock
    cdef readonly Tally tally  # by kind of request
    cdef readonly Tally lateness
    cdef readonly Series series
    cdef int64_t* samples  # pairs of `arrived` and `backlog`
    cdef int sample_count
    cdef readonly int64_t arrived
    cdef readonly int64_t offered
    cdef readonly int64_t refused
    cdef readonly int64_t backlog
    cdef readonly int64_t completed_in_time  # of any request, between `measure_from_ns` and `end_ns`

    cdef int _drive(self, int64_t until_ns) except -1 nogil
    cdef int _wait(self, int64_t until_ns) except -1 nogil
    cdef int _send_due(self, int64_t now_ns, int64_t until_ns) except -1 nogil
    cdef int _send(self, int64_t number, int64_t due_ns, int64_t now_ns) except -1 nogil
    cdef int _submit(self, Request* request) except -1 nogil
    cdef int _take_answers(self) except -1 nogil
    cdef int _end(self, Request* request, int64_t now_ns) except -1 nogil
    cdef Mark* _mark(self, MarkKind kind, Request* request, uint64_t key, int64_t at_ns) noexcept nogil
    cdef int _think(self, int64_t number, int64_t now_ns) except -1 nogil
    cdef inline int64_t _next_due_ns(self) noexcept nogil
