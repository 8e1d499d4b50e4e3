from libc.stdint cimport int64_t

from tailtwin.real.hub cimport Peer
from tailtwin.real.links cimport Link


cdef class HttpClient(Peer):
    cdef Link calls[1]  # its requests, as messages
    cdef Link answers[1]
    cdef object site
    cdef dict routes
    cdef dict manners
    cdef list pages  # that the site has given
    cdef bint has_pages
    cdef object parser
    cdef dict responses  # that wait for earlier ones, by number
    cdef int64_t requests
    cdef int64_t responded
    cdef bint is_last  # no more requests will be taken
    cdef bint is_draining
    cdef bint lingers  # it was refused, and may still be sending
    cdef bint asks_keep_alive
    cdef int64_t progress_ns
    cdef int64_t began_ns  # of the head in hand

    # Of the request in hand.
    cdef bint is_reading
    cdef bint in_head
    cdef bint upgrades
    cdef bint wants_continue
    cdef int64_t head_bytes
    cdef bytes url
    cdef bytes framing
    cdef bytearray body

    cdef int read(self) except -1 nogil
    cdef bint write(self) except -1 nogil

    cdef int _parse(self, bytes received) except -1
    cdef int _route(self, bytes method, object url) except -1
    cdef int _submit(self, int function, bytearray payload) except -1
    cdef int _take_answers(self) except -1
    cdef int _refuse(self, int status, bytes headers=*) except -1
    cdef int _respond(self, int64_t number, int status, bytes body, bytes headers) except -1
    cdef int _drop_body(self) except -1
