from libc.stdint cimport int64_t

from tailtwin.sim.messages cimport Handler, Route, Waiting
from tailtwin.sim.records cimport Wiring, World

cdef Waiting waiting_of(object runtime) except *
cdef int wire_clients(World* world, object platform, object runtime, bint is_local) except -1
cdef Wiring* wire_group(World* world, object platform, object runtime, str gateway) except NULL

cdef int _wire_servers(World* world, Wiring* wiring, object platform, object runtime, object uplink) except -1
cdef int _wire_executors(World* world, Wiring* wiring, object platform) except -1
cdef int _fill(World* world, Route* route, Handler handler, object leg, int64_t handle_ns) except -1
cdef int price_languages(World* world, Wiring* wiring, object deployment, object group) except -1
