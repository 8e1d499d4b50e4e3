cimport cython
from libc.stdint cimport int64_t

from tailtwin.policies.roster cimport Member, Roster
from tailtwin.sim.messages cimport Route, Task, Tasks, Thread
from tailtwin.sim.records cimport Call, Job, Node, World


# A thread of a crew, or one of its two sockets.
cdef struct Hand:
    Thread thread[1]
    void* crew
    Member* member
    Task step[1]  # on its own agenda, or on its way to wake it, unless it rests
    bint rests
    bint listens  # to the front socket
    Tasks unread[1]  # messages that it has taken from a socket
    Job* job
    bint was_resumed  # its job was, since it last ran
    Call* errand  # that it has been lent to make
    bint awaits_reply


@cython.final
cdef class Crew:
    cdef Roster roster
    cdef World* world
    cdef Node* node
    cdef Hand* front
    cdef Hand* back
    cdef Hand* timekeeper
    cdef Hand* last_reader
    cdef Route signal[1]  # one thread wakes another
    cdef Route interrupt[1]  # a socket wakes a thread
    cdef Route alarm[1]
    cdef int64_t hold_ns
    cdef int64_t move_ns
    cdef int64_t lock_free_ns
    cdef int64_t polled_ns  # when the pollers' latest turns at the lock end
    cdef int pollers

    cdef int open(self, World* world, Node* node, object platform) except -1
    cdef int step(self, Hand* hand) except -1 nogil
    cdef int take_duty(self, Hand* hand) except -1 nogil
    cdef int carry_on(self, Hand* hand, Job* job) except -1 nogil
    cdef int issue(self, Thread* thread, Call* call) except -1 nogil
    cdef int rest(self, Hand* hand, bint polls) except -1 nogil
    cdef int wake(self, Hand* hand, Thread* waker) except -1 nogil
    cdef int wake_roused(self, Thread* waker) except -1 nogil
    cdef void take_lock(self, Thread* thread, int64_t extra_ns) noexcept nogil
    cdef Hand* hand_for(self, Member* member) except NULL nogil
    cdef Hand* new_hand(self) except NULL nogil


cdef int hand_over(Thread* thread, Job* job) except -1 nogil
cdef int switch_threads(Thread* thread) except -1 nogil

cdef Hand* _hand(Thread* thread) noexcept nogil
cdef int _on_request(Thread* front, Task* task) except -1 nogil
cdef int _on_response(Thread* back, Task* task) except -1 nogil
cdef int _on_output(Thread* thread, Task* task) except -1 nogil
cdef int _on_call(Thread* thread, Task* task) except -1 nogil
cdef int _on_finish(Thread* thread, Task* task) except -1 nogil
cdef int _on_reply(Thread* thread, Task* task) except -1 nogil
cdef int _on_alarm(Thread* thread, Task* task) except -1 nogil
cdef int _on_step(Thread* thread, Task* task) except -1 nogil
