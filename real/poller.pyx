"""How a thread waits for its links and its next timer: by blocking, polling, or spinning then blocking."""

cimport cython
from cpython.exc cimport PyErr_SetFromErrno
from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset
from posix.time cimport CLOCK_MONOTONIC, itimerspec
from posix.unistd cimport close

from tailtwin.model.draws cimport NEVER
from tailtwin.policies.spinning cimport end_wait, note_overrun, should_spin
from tailtwin.real.buffer cimport length
from tailtwin.real.links cimport NO_MEDIUM, PIPE, RING, SOCKET, Link, flush, has_unread
from tailtwin.real.linux cimport (
    EPOLL_CLOEXEC,
    EPOLL_CTL_ADD,
    EPOLL_CTL_DEL,
    EPOLL_CTL_MOD,
    EPOLLERR,
    EPOLLET,
    EPOLLHUP,
    EPOLLIN,
    EPOLLOUT,
    TFD_CLOEXEC,
    TFD_TIMER_ABSTIME,
    epoll_create1,
    epoll_ctl,
    epoll_event,
    epoll_wait,
    eventfd_write,
    exchange,
    load,
    sched_yield,
    timerfd_create,
    timerfd_settime,
)

from tailtwin.model.units import nanoseconds

cdef enum:
    # Asking the kernel costs as much as a whole hop by ring. Descriptors that have been silent for
    # `SILENT_NS`, or that compete with busy rings, are asked about only this often.
    COLLECT_NS = 20000
    SILENT_NS = 10000000


@cython.final
cdef class Poller:
    def __cinit__(self, str waiting, object spin, int64_t epoch_ns):
        """Times count from `epoch_ns` on the monotonic clock."""
        self.epoch_ns, self.timer_ns = epoch_ns, NEVER
        self.polls = waiting == "poll"
        self.spin_ns = nanoseconds(spin) if waiting == "spin" else 0
        self.epoll_fd = self.timer_fd = -1
        self.epoll_fd = _checked(epoll_create1(EPOLL_CLOEXEC))
        self.timer_fd = _checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC))
        _control(self.epoll_fd, EPOLL_CTL_ADD, self.timer_fd, EPOLLIN | EPOLLET, NULL)

    def __dealloc__(self):
        close(self.epoll_fd)
        close(self.timer_fd)

    cdef int add(self, Link* link) except -1 nogil:
        # An edge is all that a doorbell needs, so nobody has to read it.
        link.interest = EPOLLIN if link.medium in (SOCKET, PIPE) else EPOLLIN | EPOLLET
        _control(self.epoll_fd, EPOLL_CTL_ADD, link.read_fd, link.interest, link)
        if link.medium == RING:
            self._heat(link)
        return 0

    cdef void remove(self, Link* link) noexcept nogil:
        """Closing its descriptors would not do, while another process shares them."""
        cdef int place
        if link.medium != NO_MEDIUM:
            epoll_ctl(self.epoll_fd, EPOLL_CTL_DEL, link.read_fd, NULL)
        if link.medium == PIPE and link.interest & EPOLLOUT:
            epoll_ctl(self.epoll_fd, EPOLL_CTL_DEL, link.write_fd, NULL)
        for place in reversed(range(self.hot_count)):
            if self.hot[place] == link:
                self._cool(place)

    cdef int send(self, Link* link) except -1 nogil:
        """Flush a link. If some of its output is left, it will be ready again when there is room."""
        if link.medium == RING:
            self._heat(link)
            return flush(link)
        flush(link)
        self.heard_ns = self.now_ns
        cdef uint32_t interest = 0 if link.paused or link.ended else EPOLLIN
        interest |= EPOLLOUT if length(link.output) else 0
        if interest == link.interest or link.broken:
            return 0
        if link.medium == SOCKET:
            _control(self.epoll_fd, EPOLL_CTL_MOD, link.read_fd, interest, link)
        elif (interest ^ link.interest) & EPOLLOUT:
            operation = EPOLL_CTL_ADD if interest & EPOLLOUT else EPOLL_CTL_DEL
            _control(self.epoll_fd, operation, link.write_fd, EPOLLOUT, link)
        link.interest = interest
        return 0

    cdef int wait(self, int64_t until_ns) except -1 nogil:
        """Fill `ready`. It may be left empty: at `until_ns`, or sooner. The caller clears each `is_ready`."""
        cdef int64_t began_ns = self.clock_ns()
        self.now_ns, self.ready_count = began_ns, 0
        self._scan()
        if self.ready_count or began_ns >= until_ns:
            return self._collect(0) if not self.hot_count or began_ns - self.collected_ns > COLLECT_NS else 0
        if self.polls:
            return self._spin(until_ns)
        cdef bint spins = self.spin_ns and should_spin(self.spinner, began_ns)
        cdef bint may_spin = self.spin_ns and began_ns >= self.spinner.paused_until_ns
        if spins or (may_spin and _is_amid_message(self.hot, self.hot_count)):
            self._spin(min(until_ns, began_ns + self.spin_ns))
        if not self.ready_count and self.now_ns < until_ns:
            self._sleep(until_ns)
        end_wait(self.spinner, spins, self.now_ns - began_ns <= self.spin_ns)
        return 0

    cdef int _spin(self, int64_t until_ns) except -1 nogil:
        cdef int64_t before_ns
        while not self.ready_count and self.now_ns < until_ns:
            before_ns = self.now_ns
            sched_yield()
            self.now_ns = self.clock_ns()
            if self.now_ns - before_ns > self.spin_ns:
                note_overrun(self.spinner, self.now_ns - before_ns, self.now_ns)
            self._scan()
            if self.now_ns - self.collected_ns > COLLECT_NS or (
                not self.ready_count and (self.now_ns - self.heard_ns < SILENT_NS or not self.hot_count)
            ):
                self._collect(0)
                self._scan()
        return 0

    cdef int _sleep(self, int64_t until_ns) except -1 nogil:
        cdef itimerspec alarm
        cdef int place
        for place in range(self.hot_count):
            exchange(self.hot[place].inward.reader_sleeps, 1)
        self._scan()
        if not self.ready_count:
            for place in reversed(range(self.hot_count)):
                if not self.hot[place].expects:
                    self._cool(place)
            if until_ns < self.timer_ns or (self.timer_ns <= self.now_ns and until_ns < NEVER):
                self.timer_ns = until_ns
                memset(&alarm, 0, sizeof(alarm))
                alarm.it_value.tv_sec = (self.epoch_ns + until_ns) // 1000000000
                alarm.it_value.tv_nsec = (self.epoch_ns + until_ns) % 1000000000
                _checked(timerfd_settime(self.timer_fd, TFD_TIMER_ABSTIME, &alarm, NULL))
            self._collect(-1)
        for place in range(self.hot_count):
            exchange(self.hot[place].inward.reader_sleeps, 0)
        self._scan()
        return 0

    cdef int _collect(self, int timeout_ms) except -1 nogil:
        cdef epoll_event events[MAX_EVENTS]
        cdef int index, count = epoll_wait(self.epoll_fd, events, MAX_EVENTS, timeout_ms)
        cdef Link* link
        if count < 0 and errno != EINTR:
            _checked(count)
        self.collected_ns = self.now_ns = self.clock_ns()
        for index in range(count):
            link = <Link*>events[index].data.ptr
            if not link:
                continue
            self._list(link)
            if link.medium == RING:
                self._heat(link)
            else:
                self.heard_ns = self.now_ns
                link.broken |= link.medium == SOCKET and events[index].events & (EPOLLHUP | EPOLLERR) != 0
        return 0

    cdef void _scan(self) noexcept nogil:
        cdef int place
        for place in range(self.hot_count):
            if has_unread(self.hot[place]) or _has_new_room(self.hot[place]):
                self._list(self.hot[place])

    cdef void _heat(self, Link* link) noexcept nogil:
        cdef Link* evicted
        if link.is_hot:
            return
        if self.hot_count == MAX_HOT:
            evicted = self.hot[self.now_ns % MAX_HOT]
            self._cool(self.now_ns % MAX_HOT)
            exchange(evicted.inward.reader_sleeps, 1)
            if has_unread(evicted):
                eventfd_write(evicted.read_fd, 1)
        exchange(link.inward.reader_sleeps, 0)
        link.is_hot, self.hot[self.hot_count] = True, link
        self.hot_count += 1

    cdef void _cool(self, int place) noexcept nogil:
        self.hot[place].is_hot = False
        self.hot_count -= 1
        self.hot[place] = self.hot[self.hot_count]

    cdef inline void _list(self, Link* link) noexcept nogil:
        if not link.is_ready:
            link.is_ready, self.ready[self.ready_count] = True, link
            self.ready_count += 1


cdef inline bint _has_new_room(Link* link) noexcept nogil:
    """For what a ring could not take. Its doorbell says so too, but a thread that spins seldom asks."""
    return length(link.output) and not link.broken and load(link.outward.taken) != link.taken_by_reader


cdef bint _is_amid_message(Link** rings, int count) noexcept nogil:
    """One that is longer than its ring goes in turns, which come far sooner than a sleep would end."""
    cdef int place
    for place in range(count):
        if length(rings[place].input) or length(rings[place].output):
            return True
    return False


cdef int _control(int epoll_fd, int operation, int fd, uint32_t events, Link* link) except -1 nogil:
    cdef epoll_event event
    event.events, event.data.ptr = events, link
    return _checked(epoll_ctl(epoll_fd, operation, fd, &event))


cdef int _checked(int result) except -1 nogil:
    if result < 0:
        with gil:
            PyErr_SetFromErrno(OSError)
    return result
