cimport cython
from libc.stdint cimport int64_t

from tailtwin.real.buffer cimport Buffer
from tailtwin.real.links cimport Link
from tailtwin.real.linux cimport pthread_mutex_t
from tailtwin.real.marks cimport Marker
from tailtwin.real.messages cimport Message
from tailtwin.real.poller cimport Poller

cdef class Hub
cdef class IoThread
cdef class Peer


cdef class Role:
    cdef readonly Hub hub
    cdef int64_t wake_ns  # `expire` is due then

    cdef bint hear(self, Peer peer, Message* message) except -1 nogil
    cdef int lose(self, Peer peer) except -1 nogil
    cdef int expire(self) except -1 nogil


cdef class Peer:
    cdef Link link[1]
    cdef Link* inbound  # where its messages are taken from
    cdef Buffer* outbound  # where its mail is moved to
    cdef Role role
    cdef IoThread thread
    cdef Peer twin  # the other end, if that is in this process
    cdef public int number  # for its role: a worker's thread, a node's index, or NONE
    cdef public object on_closed  # called from an I/O thread
    cdef public bint is_unmarked  # a worker that cannot mark its calls' way, so its engine does
    cdef bint is_polled
    cdef bint is_ending
    cdef void* next_to_write

    # Under the lock.
    cdef Buffer mail[1]
    cdef void* next_with_mail
    cdef bint has_mail
    cdef int unanswered_pings
    cdef bint expects  # a message is likely soon
    cdef readonly bint closed
    cdef int references  # its being open, and the calls that are to be answered to it

    cdef int post(self, Message* message) except -1 nogil
    cdef int shut(self) except -1 nogil
    cdef int drop_reference(self) except -1 nogil
    cdef void attend(self) noexcept nogil

    # For a peer that speaks another protocol to override. Its own thread calls them, without the lock.
    cdef int read(self) except -1 nogil
    cdef bint write(self) except -1 nogil

    cdef int _deliver(self) except -1 nogil


@cython.final
cdef class IoThread:
    cdef Hub hub
    cdef Poller poller
    cdef Marker marker  # None unless the run is recorded
    cdef Link doorbell[1]
    cdef void* first_with_mail  # under the lock, as is the next
    cdef bint is_roused

    cdef int64_t _turn(self) except -1 nogil
    cdef bint _write(self, Peer peer) except -1 nogil


@cython.final
cdef class Hub:
    cdef pthread_mutex_t mutex[1]
    cdef readonly list threads
    cdef readonly IoThread front  # that a mid-tier's threads take turns to be; None if there is none
    cdef int next_thread
    cdef Role engine
    cdef Role gateway
    cdef Peer local  # one of the twins that join those two
    cdef Hub aside  # one with no threads, for the roles of an earlier application
    cdef void* holder  # the thread that has the lock; NULL for any but an I/O thread
    cdef void* to_rouse  # an I/O thread whose doorbell is to be rung once the lock is free
    cdef void* marker  # that thread's; NULL unless the run is recorded
    cdef Marker own_marker  # for any but an I/O thread
    cdef readonly int64_t epoch_ns
    cdef readonly int64_t now_ns  # when the lock was taken
    cdef readonly int64_t held_bytes  # the payloads of calls under way

    cdef void lock(self, void* holder) noexcept nogil
    cdef void unlock(self) noexcept nogil
    cdef void rouse(self, IoThread thread) noexcept nogil
    cdef int64_t settle(self) except -1 nogil
