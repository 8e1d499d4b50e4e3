cimport cython

from tailtwin.model.memory cimport Arena
from tailtwin.policies.staffing cimport Duty, Staffing

cdef enum:
    MOST_MEMBERS_FOR_FAN_OUT = 4096


# Whatever begins with a pointer to the next can stand in a line.
cdef struct Item:
    Item* next


cdef struct Line:
    Item* first
    Item* last


cdef struct Member:
    Member* next
    Member* made_before
    Duty duty
    bint has_read  # the front socket, since it last began a call
    bint has_claim  # on a call that it has just queued, so nobody else need be woken
    bint is_running  # a call that it began
    Item* item  # what its latest step is about
    void* thread  # its world's; NULL until that makes one


cdef enum Step:
    LISTEN  # wait for the front socket, and read it
    GLANCE  # read the front socket, without waiting
    RUN_JOB
    TAKE_REPLY
    POLL_FOR_TURN  # these two last until it is roused
    SLEEP


@cython.final
cdef class Roster:
    cdef Arena arena
    cdef Staffing staffing[1]
    cdef int on_duty[4]
    cdef Line idle[4]  # by duty
    cdef Line jobs[1]
    cdef Line replies[1]
    cdef Line roused[1]  # for the world to wake
    cdef Member* reader  # of the front socket
    cdef bint reader_is_called  # the world is to wake it too, and clear this
    cdef Member* newest
    cdef int member_count

    cdef int change_to(self, Staffing* staffing) except -1 nogil
    cdef int add_job(self, Item* job, Member* by) except -1 nogil
    cdef int add_reply(self, Item* reply) except -1 nogil
    cdef Member* lend(self) except? NULL nogil
    cdef int next_step(self, Member* member) except -1 nogil
    cdef Member* new_spare(self) except NULL nogil

    cdef int _receiver_step(self, Member* member) except -1 nogil
    cdef int _leave_socket(self, Member* member) except -1 nogil
    cdef int _rouse(self, Duty duty) except -1 nogil
    cdef Member* _enlist(self, Duty duty) except NULL nogil
    cdef void _assign(self, Member* member, Duty duty) noexcept nogil
    cdef void _park(self, Member* member) noexcept nogil


cdef inline void join_line(Line* line, void* item) noexcept nogil:
    (<Item*>item).next = NULL
    if line.first:
        line.last.next = <Item*>item
    else:
        line.first = <Item*>item
    line.last = <Item*>item


cdef inline Item* leave_line(Line* line) noexcept nogil:
    cdef Item* item = line.first
    line.first = item.next
    return item


cdef inline Member* next_member(Line* line) noexcept nogil:
    return <Member*>leave_line(line)
