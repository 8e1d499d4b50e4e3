"""A live mid-tier: threads of the engine's own process, which do as the roster says.

They take turns as the I/O thread of the front's links, tell the engine what they read, walk the jobs, and
write the answers. All that is under the hub's lock, which a thread lets go of to work, to wait and to write.
To the engine they are one worker for each pool, its `Desk`. For steps they never need the GIL.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, timespec

from tailtwin.model.draws cimport FOR_REQUESTS, NEVER, root_key
from tailtwin.model.memory cimport Arena, acquire, enlarged, open_recycler, recycle
from tailtwin.model.program cimport Action, Strand
from tailtwin.model.walker cimport has_need
from tailtwin.policies.roster cimport (
    GLANCE,
    LISTEN,
    POLL_FOR_TURN,
    RUN_JOB,
    TAKE_REPLY,
    Item,
    Member,
    Roster,
    join_line,
)
from tailtwin.real.alarms cimport next_due_ns, take_alarm
from tailtwin.real.buffer cimport length, move_all
from tailtwin.real.engine cimport Engine
from tailtwin.real.hub cimport Peer
from tailtwin.real.links cimport flush, next_message
from tailtwin.real.linux cimport (
    eventfd_write,
    monotonic_ns,
    pthread_mutex_init,
    pthread_mutex_lock,
    pthread_mutex_trylock,
    pthread_mutex_unlock,
    sched_yield,
    sem_clockwait,
    sem_init,
    sem_post,
    sem_trywait,
    sem_wait,
)
from tailtwin.real.messages cimport CALL_MESSAGE, CANCEL_MESSAGE, Message, make_answer
from tailtwin.real.work cimport burn
from tailtwin.real.workers cimport Job, Worker

import _thread

from tailtwin.real.threads import run_or_exit

cdef extern from "<sys/prctl.h>" nogil:
    const int PR_SET_TIMERSLACK
    int prctl(int option, unsigned long value)

cdef enum:
    PARKED_AT_START = 64
    TIMER_MESSAGE = 0  # as a parcel's kind: a wait is over


@cython.final
cdef class Desk(Peer):
    cdef int post(self, Message* message) except -1 nogil:
        self.crew.hear_engine(message)
        if self.crew.hub.holder != <void*>self.crew.front:
            self.attend()  # Waking a thread under the lock would only make it wait for that.
        return 0

    cdef bint write(self) except -1 nogil:
        self.crew.lock(self.crew.timekeeper)
        self.crew.unlock()
        return True


cdef class Crew(Worker):
    def __init__(self, Engine engine not None, plan, joins, seed, list cpus):
        self.engine, self.hub, self.front = engine, engine.hub, engine.hub.front
        self.plan, self.joins, self.arena, self.cpus = plan, joins, Arena(), cpus
        self.poller, self.requests_key = self.front.poller, root_key(seed, FOR_REQUESTS)
        self.roster, self.promised_ns = Roster(), NEVER
        open_recycler(self.jobs, self.arena, sizeof(SharedJob))
        open_recycler(self.notes, self.arena, sizeof(SharedNote))
        open_recycler(self.strands, self.arena, sizeof(Strand))
        open_recycler(self.parcels, self.arena, sizeof(Parcel))
        pthread_mutex_init(self.turning, NULL)
        sem_init(self.timekeeper.turn, 0, 0)

        cdef Desk desk
        self.desks, self.desk_of = [], <void**>self.arena.take(engine.function_count * sizeof(void*))
        for thread, pool in enumerate(engine.first_threads()):
            if engine.dispatcher.pools.records[pool].is_mid_tier:
                desk = engine.mid_tier = Desk()
                desk.crew, desk.role, desk.thread = self, engine, self.hub.threads[0]
                desk.is_polled, desk.references = True, 1
                engine.add_worker(thread, desk)
                self.desks.append(desk)
                for function in range(engine.function_count):
                    if engine.dispatcher.rules.functions[function].pool == pool:
                        self.desk_of[function] = <void*>desk

    def start(self):
        """Its threads serve for as long as the process lives."""
        self._launch(<size_t>self.timekeeper)
        with nogil:
            self.lock(self.timekeeper)
            for _ in range(PARKED_AT_START):
                self._seat_of(self.roster.new_spare())
            self.roster.change_to(self.engine.dispatcher.switching.staffing)
            self.unlock()

    def _launch(self, size_t seat):
        _thread.start_new_thread(run_or_exit, (lambda: self._run(seat), "tt-mid-tier", self.cpus))

    def _run(self, size_t seat):
        with nogil:
            if <Seat*>seat == self.timekeeper:
                self._keep_time()
            else:
                self._serve(<Seat*>seat)

    # What each thread does.

    cdef int _serve(self, Seat* seat) except -1 nogil:
        while sem_wait(seat.turn):
            pass
        self.lock(seat)
        while True:
            if seat.errand:
                self._run_errand(seat)
            step = self.roster.next_step(seat.member)
            if step in (LISTEN, GLANCE):
                self._read_front(seat, step == LISTEN)
            elif step in (RUN_JOB, TAKE_REPLY):
                self._open(<Parcel*>seat.member.item)
            elif step == POLL_FOR_TURN:
                self._poll(seat)
            else:
                self._sleep(seat)

    cdef int _read_front(self, Seat* seat, bint waits) except -1 nogil:
        self.front.poller.polls = self.roster.staffing.polls
        self.roster.reader_is_called = False
        self.unlock()
        self.front.poller.wait(NEVER if waits else 0)
        pthread_mutex_lock(self.turning)
        self.front._turn()
        pthread_mutex_unlock(self.turning)
        self.lock(seat)
        return 0

    cdef int _run_errand(self, Seat* seat) except -1 nogil:
        """Make one call of a synchronous job, and wait for its answer."""
        cdef Parcel* parcel = seat.errand
        self.engine.hear(<Peer>parcel.subject, parcel.message)
        self.discard(parcel)
        self._sleep(seat)
        parcel, seat.errand = seat.errand, NULL
        return self._open(parcel)

    cdef int _open(self, Parcel* parcel) except -1 nogil:
        if parcel.message.header.kind == TIMER_MESSAGE:
            self._resume(parcel.message.header.tag, NULL)
        else:
            self._hear(parcel.message)
        self.discard(parcel)
        if self.marker is not None:
            self.marker.end_run()
        return 0

    cdef int _keep_time(self) except -1 nogil:
        """One thread keeps every job's timers."""
        cdef Message rung
        cdef timespec due
        prctl(PR_SET_TIMERSLACK, 1)  # The kernel would otherwise let a wait run 50 us over.
        while True:
            self.lock(self.timekeeper)
            while next_due_ns(self.alarms) <= self.hub.now_ns:
                make_answer(&rung, take_alarm(self.alarms), 0, 0)
                rung.header.kind = TIMER_MESSAGE
                if (<SharedJob*>(<SharedNote*>rung.header.tag).note.job).is_synchronous:
                    self._open(self.wrap(&rung, NULL))
                else:
                    self.roster.add_reply(<Item*>self.wrap(&rung, NULL))
            due_ns = self.hub.epoch_ns + next_due_ns(self.alarms)
            self.unlock()
            due.tv_sec, due.tv_nsec = due_ns // 1000000000, due_ns % 1000000000
            sem_clockwait(self.timekeeper.turn, CLOCK_MONOTONIC, &due)

    cdef int _sleep(self, Seat* seat) except -1 nogil:
        self.unlock()
        while sem_wait(seat.turn):
            pass
        self.lock(seat)
        return 0

    cdef int _poll(self, Seat* seat) except -1 nogil:
        """Each look at the queues takes the lock, so pollers contend with each other and with real work."""
        while True:
            self.unlock()
            sched_yield()
            self.lock(seat)
            if not sem_trywait(seat.turn):
                return 0

    # What a worker does, done on whichever thread has the lock.

    cdef int _advance(self, Job* job) except -1 nogil:
        """Whoever has the job in hand runs it on, or else this thread takes it."""
        cdef SharedJob* shared = <SharedJob*>job
        cdef Seat* seat = self.seat
        if shared.holder:
            if shared.sleeps and (shared.answers.first or has_need(job.walk, self.strands)):
                shared.sleeps = False
                join_line(self.roster.roused, shared.holder.member)
            return 0
        shared.holder = seat
        shared.is_synchronous = seat.member.is_running and not self.roster.staffing.asynchronous
        job.references += 1
        self.run_on(job)
        while shared.is_synchronous and not job.reported:
            shared.sleeps = True
            if self.marker is not None:
                self.marker.end_run()
            self._sleep(seat)
            if self.marker is not None:
                self.marker.begin_run(job.call)
            self.run_on(job)
        shared.holder, shared.is_synchronous = NULL, False
        self.release(job)
        return 0

    cdef int run_on(self, Job* job) except -1 nogil:
        return Worker._advance(self, job)

    cdef int work(self, int64_t amount_ns) except -1 nogil:
        cdef Seat* seat = self.seat
        self.unlock()
        cdef int64_t from_ns = monotonic_ns()
        burn(amount_ns)
        seat.lost_ns += monotonic_ns() - from_ns - amount_ns
        self.lock(seat)
        return 0

    cdef int wait(self, Job* job, void* waiter, int64_t amount_ns) except -1 nogil:
        cdef int64_t was_due_ns = next_due_ns(self.alarms)
        Worker.wait(self, job, waiter, amount_ns)
        return sem_post(self.timekeeper.turn) if next_due_ns(self.alarms) < was_due_ns else 0

    cdef int call(self, Job* job, Action* action, const char* payload, size_t size_bytes) except -1 nogil:
        cdef Message call
        cdef Seat* courier = NULL
        Worker.call(self, job, action, payload, size_bytes)
        move_all(self.link.output, self.link.input)
        while next_message(self.link, &call):
            if not action.detach:
                member = self.roster.lend() if (<SharedJob*>job).is_synchronous else NULL
                courier = (<SharedNote*>call.header.tag).courier = self._seat_of(member) if member else NULL
            if courier:
                courier.errand = self.wrap(&call, self.desk_of[job.call.function])
            else:
                self.engine.hear(<Peer>self.desk_of[job.call.function], &call)
        return 0

    cdef int finish(self, Job* job, bint failed, const char* payload, size_t size_bytes) except -1 nogil:
        cdef Message answer
        Worker.finish(self, job, failed, payload, size_bytes)
        move_all(self.link.output, self.link.input)
        self.is_finishing = True
        while next_message(self.link, &answer):
            self.engine.hear(<Peer>self.desk_of[job.call.function], &answer)
        self.is_finishing = False
        return 0

    cdef int _cancel(self, uint64_t tag) except -1 nogil:
        """Its thread cannot be spared, so the job starts nothing more, and ends when its calls have."""
        cdef Job* job = self.unreported[<unsigned int>tag] if <unsigned int>tag < self.capacity else NULL
        if job and job.call.tag == tag:
            job.walk.failed = True
        return 0

    cdef int hear_engine(self, Message* message) except -1 nogil:
        cdef Member* by = NULL
        if not message:
            return self.roster.change_to(self.engine.dispatcher.switching.staffing)
        if message.header.kind == CALL_MESSAGE:
            if self.is_finishing:
                by = self.seat.member
            elif not self.seat and self.hub.holder == <void*>self.front:
                by = self.roster.reader
            return self.roster.add_job(<Item*>self.wrap(message, NULL), by)
        if message.header.kind == CANCEL_MESSAGE:
            return self._cancel(message.header.tag)
        cdef Seat* courier = (<SharedNote*>message.header.tag).courier
        if not courier:
            return self.roster.add_reply(<Item*>self.wrap(message, NULL))
        courier.errand = self.wrap(message, NULL)
        join_line(self.roster.roused, courier.member)
        return 0

    # The lock.

    cdef void lock(self, Seat* seat) noexcept nogil:
        self.hub.lock(<void*>self.front)
        self.seat = seat
        if self.marker is not None:
            self.marker.is_running, self.marker.running[0] = seat.is_marked_running, seat.marked_call[0]
            self.marker.run_from_ns, self.marker.lost_ns = seat.marked_from_ns, seat.lost_ns

    cdef int unlock(self) except -1 nogil:
        """And then write the front's mail, and wake those who were roused."""
        cdef int64_t wake_ns = self.hub.settle()
        cdef bint has_new_timer = wake_ns < self.promised_ns or self.promised_ns <= self.hub.now_ns
        self.promised_ns = wake_ns if has_new_timer else self.promised_ns
        cdef void* to_write = self._take_plain_mail()
        if self.front.first_with_mail or (self.roster.reader_is_called and self.roster.reader):
            self.hub.rouse(self.front)
        cdef Member* roused = <Member*>self.roster.roused.first
        cdef Member* member = roused
        while member:
            self._seat_of(member)
            member = member.next
        if self.marker is not None:
            self.seat.is_marked_running = self.marker.is_running
            self.seat.marked_call[0] = self.marker.running[0]
            self.seat.marked_from_ns, self.seat.lost_ns = self.marker.run_from_ns, self.marker.lost_ns
        self.roster.roused.first, self.roster.reader_is_called, self.seat = NULL, False, NULL
        self.hub.unlock()

        if to_write:
            self._write(to_write)
        while roused:
            member, roused = roused, roused.next
            sem_post((<Seat*>member.thread).turn)
        if has_new_timer and wake_ns < NEVER:
            eventfd_write(self.engine.mid_tier.thread.doorbell.write_fd, 1)
        return 0

    cdef void* _take_plain_mail(self) except? NULL nogil:
        """The front's peers that any thread can write to. If there are any, this one now has `turning`."""
        cdef void* taken = NULL
        cdef void** link = &self.front.first_with_mail
        if not link[0] or pthread_mutex_trylock(self.turning):
            return NULL
        while link[0]:
            peer = link[0]
            is_plain = <bint>((<Peer>peer).outbound == (<Peer>peer).link.output)
            if (<Peer>peer).closed or not (is_plain and (<Peer>peer).is_polled):
                link = &(<Peer>peer).next_with_mail
                continue
            link[0], (<Peer>peer).has_mail = (<Peer>peer).next_with_mail, False
            (<Peer>peer).next_to_write, taken = taken, peer
            move_all((<Peer>peer).mail, (<Peer>peer).outbound)
        if not taken:
            pthread_mutex_unlock(self.turning)
        return taken

    cdef int _write(self, void* peers) except -1 nogil:
        while peers:
            peer, peers = peers, (<Peer>peers).next_to_write
            flush((<Peer>peer).link)
            if length((<Peer>peer).outbound) or (<Peer>peer).link.broken:  # That is for the reader to see to.
                self.hub.lock(NULL)
                (<Peer>peer).attend()
                self.hub.unlock()
        return pthread_mutex_unlock(self.turning)

    cdef Seat* _seat_of(self, Member* member) except NULL nogil:
        if not member.thread:
            member.thread = self.arena.take(sizeof(Seat))
            (<Seat*>member.thread).member = member
            sem_init((<Seat*>member.thread).turn, 0, 0)
            with gil:
                self._launch(<size_t>member.thread)
        return <Seat*>member.thread

    cdef Parcel* wrap(self, Message* message, void* subject) except NULL nogil:
        cdef Parcel* parcel = <Parcel*>acquire(self.parcels)
        cdef size_t size_bytes = message.header.size_bytes
        parcel.message.header[0], parcel.message.payload, parcel.subject = message.header[0], NULL, subject
        if size_bytes:
            parcel.message.payload = <char*>memcpy(enlarged(NULL, size_bytes), message.payload, size_bytes)
        return parcel

    cdef void discard(self, Parcel* parcel) noexcept nogil:
        free(<void*>parcel.message.payload)
        recycle(self.parcels, parcel)
