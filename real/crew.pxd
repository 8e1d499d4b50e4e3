cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.memory cimport Recycler
from tailtwin.policies.roster cimport Item, Line, Member, Roster
from tailtwin.real.engine cimport Engine
from tailtwin.real.hub cimport Hub, IoThread, Peer
from tailtwin.real.linux cimport pthread_mutex_t, sem_t
from tailtwin.real.messages cimport Header, Message
from tailtwin.real.workers cimport Job, Note, Worker


# A message that waits for a thread, with a payload of its own.
cdef struct Parcel:
    Item* next
    Message message[1]
    void* subject  # of a call to be made, the desk that makes it; of a handler's answer, what asked for it


# One thread.
cdef struct Seat:
    sem_t turn[1]  # posted once for each time that it is roused
    Member* member  # NULL for the timekeeper
    Parcel* errand  # a call that it has been lent to make, and then the answer
    bint is_marked_running  # these four keep its part of the marker while another thread has the lock
    Header marked_call[1]
    int64_t marked_from_ns
    int64_t lost_ns


cdef struct SharedJob:
    Job job[1]
    Seat* holder  # that has it in hand
    bint is_synchronous
    bint sleeps  # its holder does, until there is more to do
    Line answers[1]  # for its handler


cdef struct SharedNote:
    Note note[1]
    Seat* courier


cdef class Crew(Worker):
    cdef Hub hub
    cdef Engine engine
    cdef IoThread front
    cdef Roster roster
    cdef list cpus
    cdef list desks
    cdef void** desk_of  # by function
    cdef Recycler parcels[1]
    cdef pthread_mutex_t turning[1]  # held to read or write the front's links
    cdef Seat timekeeper[1]
    cdef Seat* seat  # of the thread that has the lock; NULL for an I/O thread, or the reader in its turn
    cdef bint is_finishing  # that thread is reporting its job's end, and will be free for the next
    cdef int64_t promised_ns  # the first I/O thread knows of the engine's timers from then on

    cdef int hear_engine(self, Message* message) except -1 nogil
    cdef void lock(self, Seat* seat) noexcept nogil
    cdef int unlock(self) except -1 nogil
    cdef Parcel* wrap(self, Message* message, void* subject) except NULL nogil
    cdef void discard(self, Parcel* parcel) noexcept nogil

    # For the crew that runs handlers to override.
    cdef int run_on(self, Job* job) except -1 nogil

    cdef int _serve(self, Seat* seat) except -1 nogil
    cdef int _read_front(self, Seat* seat, bint waits) except -1 nogil
    cdef int _run_errand(self, Seat* seat) except -1 nogil
    cdef int _open(self, Parcel* parcel) except -1 nogil
    cdef int _keep_time(self) except -1 nogil
    cdef int _sleep(self, Seat* seat) except -1 nogil
    cdef int _poll(self, Seat* seat) except -1 nogil
    cdef void* _take_plain_mail(self) except? NULL nogil
    cdef int _write(self, void* peers) except -1 nogil
    cdef Seat* _seat_of(self, Member* member) except NULL nogil


@cython.final
cdef class Desk(Peer):
    cdef Crew crew
