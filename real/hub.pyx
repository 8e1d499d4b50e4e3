"""The I/O threads of one process, which carry messages between its peers and its roles.

A role, the engine or the gateway, runs under the hub's one lock. Each peer belongs to one thread, which
alone reads and writes its link, outside the lock; the others leave it mail. A policy in Python takes the GIL
under the lock, so no thread may wait for the lock while it holds the GIL.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int64_t

from tailtwin.model.draws cimport NEVER
from tailtwin.policies.records cimport NONE
from tailtwin.real.buffer cimport length, move_all, release
from tailtwin.real.links cimport Link, close_link, next_message, open_link, put_message, receive
from tailtwin.real.linux cimport (
    eventfd_write,
    monotonic_ns,
    pthread_mutex_init,
    pthread_mutex_lock,
    pthread_mutex_unlock,
)
from tailtwin.real.marks cimport Marker
from tailtwin.real.messages cimport PING_MESSAGE, PONG_MESSAGE, Message, make_answer
from tailtwin.real.poller cimport Poller

from tailtwin.real.channels import new_signal

cdef extern from "<pthread.h>" nogil:
    const int PTHREAD_MUTEX_ADAPTIVE_NP

    ctypedef struct pthread_mutexattr_t:
        pass

    int pthread_mutexattr_init(pthread_mutexattr_t* attributes)
    int pthread_mutexattr_settype(pthread_mutexattr_t* attributes, int kind)


cdef class Role:
    cdef bint hear(self, Peer peer, Message* message) except -1 nogil:
        """Returns false if the message makes no sense, and the peer is then dropped."""
        return False

    cdef int lose(self, Peer peer) except -1 nogil:
        return 0

    cdef int expire(self) except -1 nogil:
        return 0


cdef class Peer:
    """Whoever is at the other end of a link."""

    def __cinit__(self):
        self.inbound, self.outbound, self.number = self.link, self.link.output, NONE
        self.link.owner = <void*>self

    def __dealloc__(self):
        close_link(self.link)
        release(self.mail)

    def open(self, Role role not None, end, bint on_front=False):
        """Under the lock: take over an end of a channel, and give it to the next thread in turn.

        A mid-tier's threads get those that are `on_front`, and those of a gateway in their process.
        """
        cdef Hub hub = role.hub
        open_link(self.link, end)
        self.role, self.thread, self.references = role, hub.threads[hub.next_thread], 1
        if hub.front is not None and (on_front or role is hub.gateway):
            self.thread = hub.front
        hub.next_thread = (hub.next_thread + 1) % len(hub.threads)
        Py_INCREF(self)
        self.attend()

    def close(self):
        """Under the lock."""
        self.shut()

    def move_to(self, Role role not None):
        """Under the lock. The calls that it has made are still answered."""
        self.role = role

    def ping(self):
        """Under the lock. Returns how many it has been sent since it last answered one."""
        cdef Message ping
        make_answer(&ping, 0, 0, 0)
        ping.header.kind = PING_MESSAGE
        self.post(&ping)
        self.unanswered_pings += 1
        return self.unanswered_pings

    cdef int post(self, Message* message) except -1 nogil:
        if self.twin is not None:
            return put_message(self.link, self.twin.link.input, message)
        if not self.closed:
            put_message(self.link, self.mail, message)
            self.attend()
        return 0

    cdef int shut(self) except -1 nogil:
        if self.closed:
            return 0
        self.closed = True
        self.attend()
        return self.role.lose(self)

    cdef int drop_reference(self) except -1 nogil:
        self.references -= 1
        if not self.references:
            with gil:
                Py_DECREF(self)
        return 0

    cdef void attend(self) noexcept nogil:
        """Have its thread write to it, or end it."""
        if self.has_mail or self.is_ending:
            return
        self.has_mail, self.next_with_mail = True, self.thread.first_with_mail
        self.thread.first_with_mail = <void*>self
        if self.thread.hub.holder != <void*>self.thread:
            self.thread.hub.rouse(self.thread)

    cdef int read(self) except -1 nogil:
        return receive(self.link)

    cdef bint write(self) except -1 nogil:
        """Returns whether to keep the link."""
        self.thread.poller.send(self.link)
        return not (self.link.broken or self.link.ended)

    cdef int _deliver(self) except -1 nogil:
        cdef Message message
        while not self.closed and next_message(self.inbound, &message):
            if message.header.kind < PING_MESSAGE:
                self.link.broken |= not self.role.hear(self, &message)
            elif message.header.kind == PONG_MESSAGE:
                self.unanswered_pings = 0
            else:
                message.header.kind = PONG_MESSAGE
                self.post(&message)
        return 0


@cython.final
cdef class IoThread:
    def __cinit__(self, Hub hub, Poller poller):
        self.hub, self.poller = hub, poller
        open_link(self.doorbell, new_signal())
        poller.add(self.doorbell)

    def run(self):
        """Serve for as long as the process lives."""
        with nogil:
            while True:
                if self.marker is None:
                    self.poller.wait(self._turn())
                else:
                    self.marker.wait(self.poller, self._turn())

    cdef int64_t _turn(self) except -1 nogil:
        """Read, decide, write. Returns when to take another turn at the latest."""
        cdef int index
        cdef Link* link
        cdef void* peer
        cdef void* to_write = NULL
        for index in range(self.poller.ready_count):
            link = self.poller.ready[index]
            link.is_ready = False
            if link.owner:
                (<Peer>link.owner).read()

        self.hub.lock(<void*>self)
        for index in range(self.poller.ready_count):
            link = self.poller.ready[index]
            if link.owner:
                (<Peer>link.owner)._deliver()
                (<Peer>link.owner).attend()
        cdef int64_t wake_ns = self.hub.settle()
        while self.first_with_mail:
            peer = self.first_with_mail
            self.first_with_mail, (<Peer>peer).has_mail = (<Peer>peer).next_with_mail, False
            (<Peer>peer).is_ending, (<Peer>peer).link.expects = (<Peer>peer).closed, (<Peer>peer).expects
            move_all((<Peer>peer).mail, (<Peer>peer).outbound)
            (<Peer>peer).next_to_write, to_write = to_write, peer
        self.is_roused = False
        self.hub.unlock()

        while to_write:
            peer, to_write = to_write, (<Peer>to_write).next_to_write
            if not self._write(<Peer>peer):
                wake_ns = 0
        return wake_ns

    cdef bint _write(self, Peer peer) except -1 nogil:
        """Returns false if the peer is lost, which may leave mail for others."""
        if peer.is_ending:
            self.poller.remove(peer.link)
            close_link(peer.link)
            with gil:
                if peer.on_closed is not None:
                    peer.on_closed(peer)
        else:
            if not peer.is_polled:
                peer.is_polled = True
                self.poller.add(peer.link)
            if peer.write():
                return True
        self.hub.lock(<void*>self)
        if peer.is_ending:
            peer.drop_reference()
        else:
            peer.shut()
        self.hub.unlock()
        return False


@cython.final
cdef class Hub:
    """Any other thread takes the lock by `with hub:`."""

    def __cinit__(self, int thread_count, str waiting, object spin, int64_t epoch_ns):
        cdef pthread_mutexattr_t spins_first  # It is held for a microsecond or so, and a sleep costs ten.
        pthread_mutexattr_init(&spins_first)
        pthread_mutexattr_settype(&spins_first, PTHREAD_MUTEX_ADAPTIVE_NP)
        pthread_mutex_init(self.mutex, &spins_first)
        self.epoch_ns = epoch_ns
        self.threads = [IoThread(self, Poller(waiting, spin, epoch_ns)) for _ in range(thread_count)]

    def __enter__(self):
        with nogil:
            self.lock(NULL)

    def __exit__(self, *raised):
        cdef IoThread first = self.threads[0]
        try:
            wake_ns = self.settle()
        finally:
            self.unlock()
        if wake_ns < first.poller.timer_ns:
            eventfd_write(first.doorbell.write_fd, 1)

    def record(self, str path):
        """Have its roles mark each call's way, in the marks at `path`. Its threads have not started."""
        cdef IoThread thread
        self.own_marker = Marker(path, self.epoch_ns)
        for thread in self.threads:
            thread.marker = Marker(path, self.epoch_ns)

    def add_front(self, marks):
        self.front = IoThread(self, Poller("block", "0s", self.epoch_ns))
        self.front.marker = None if marks is None else Marker(marks, self.epoch_ns)

    def set_roles_aside(self):
        """Under the lock: make room for new roles. Those that it has go on until they are forgotten."""
        cdef Hub aside = Hub(0, "block", 0, self.epoch_ns)
        aside.engine, aside.gateway, aside.local = self.engine, self.gateway, self.local
        aside.aside = self.aside
        self.engine, self.gateway, self.local, self.aside = None, None, None, aside

    def forget(self, Role role):
        """Under the lock: the timers of a role, and of its partner in this process, are no longer needed."""
        if role is self.engine or role is self.gateway:
            self.engine = self.gateway = self.local = None
        if self.aside is not None:
            self.aside.forget(role)
            if self.aside.engine is None and self.aside.gateway is None:
                self.aside = self.aside.aside

    def local_peers(self):
        """The engine's peer for a gateway in this process, and the gateway's for the engine."""
        cdef Peer one = Peer(), other = Peer()
        one.role, one.twin, one.references = self.engine, other, 1
        other.role, other.twin, other.references = self.gateway, one, 1
        self.local = one
        return one, other

    cdef void lock(self, void* holder) noexcept nogil:
        pthread_mutex_lock(self.mutex)
        self.holder, self.now_ns = holder, monotonic_ns() - self.epoch_ns
        if self.own_marker is not None:
            self.marker = <void*>(<IoThread>holder).marker if holder else <void*>self.own_marker

    cdef void unlock(self) noexcept nogil:
        cdef void* roused = self.to_rouse
        self.to_rouse = NULL
        pthread_mutex_unlock(self.mutex)
        if roused:
            eventfd_write((<IoThread>roused).doorbell.write_fd, 1)

    cdef void rouse(self, IoThread thread) noexcept nogil:
        """A thread that is woken under the lock only sleeps again on that, so the last to be roused waits."""
        if thread.is_roused:
            return
        if self.to_rouse:
            eventfd_write((<IoThread>self.to_rouse).doorbell.write_fd, 1)
        thread.is_roused, self.to_rouse = True, <void*>thread

    cdef int64_t settle(self) except -1 nogil:
        """Fire what is due, and let the two roles finish their talk. Returns when the next timer is due."""
        if self.engine is not None and self.engine.wake_ns <= self.now_ns:
            self.engine.expire()
        if self.gateway is not None and self.gateway.wake_ns <= self.now_ns:
            self.gateway.expire()
        while self.local is not None and length(self.local.link.input) + length(self.local.twin.link.input):
            self.local._deliver()
            self.local.twin._deliver()
        if self.aside is not None:
            self.aside.now_ns = self.now_ns
        return min(
            NEVER if self.aside is None else self.aside.settle(),
            NEVER if self.engine is None else self.engine.wake_ns,
            NEVER if self.gateway is None else self.gateway.wake_ns,
        )
