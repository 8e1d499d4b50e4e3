"""A live executor: a gateway, an engine and a worker in one thread, which runs each task to completion.

The engine sends the worker its jobs and answers as usual, but they go by way of the shared table, where the
scheduler decides which core takes each, and when. An executor trusts its handlers as it does itself.
"""

cimport cython
from libc.errno cimport EINTR
from libc.stdint cimport int64_t, uint32_t, uint64_t
from posix.time cimport CLOCK_MONOTONIC, TIMER_ABSTIME, clock_nanosleep, timespec

from tailtwin.model.draws cimport FIRST_STEP, NEVER, derive
from tailtwin.policies.inputs cimport COMPLETE, InputKind
from tailtwin.policies.policy cimport Policy
from tailtwin.policies.records cimport (
    COMPLETED,
    FAILED,
    NO_LIMIT,
    NONE,
    PENDING,
    RUNNING,
    SHED,
    CallRecord,
    Outcome,
)
from tailtwin.policies.rules cimport Rules
from tailtwin.policies.scheduler cimport Scheduler
from tailtwin.policies.tasks cimport BEGIN, HELD, REPLY
from tailtwin.real.alarms cimport add_alarm, next_due_ns, take_alarm
from tailtwin.real.buffer cimport length, move_all
from tailtwin.real.calls cimport Call, tagged
from tailtwin.real.engine cimport Engine
from tailtwin.real.gateway cimport Gateway
from tailtwin.real.hub cimport IoThread, Peer
from tailtwin.real.links cimport Link, next_message, put_message
from tailtwin.real.linux cimport exchange, load, monotonic_ns
from tailtwin.real.messages cimport (
    CALL_MESSAGE,
    CANCEL_MESSAGE,
    DETACHED,
    HAS_TRACEBACK,
    READY_MESSAGE,
    WAS_SHED,
    Message,
    make_answer,
)
from tailtwin.real.poller cimport Poller
from tailtwin.real.shared_table cimport Door, SharedTable
from tailtwin.real.workers cimport Host, Note, Worker

from tailtwin.model.units import nanoseconds
from tailtwin.policies.scheduler import new_scheduler

cdef enum:
    WAIT_IS_OVER = READY_MESSAGE  # as the kind of a continuation's message


cdef class CoreGateway(Gateway):
    """Each executor has one, and they number their clients' requests from one count."""

    cdef SharedTable table

    def __init__(self, hub, deployment, max_backlog, SharedTable table):
        Gateway.__init__(self, hub, deployment, max_backlog)
        self.table = table

    cdef int _on_call(self, Peer caller, Message* message) except -1 nogil:
        header = &message.header[0]
        if header.request == NONE:
            header.request, header.request_started_ns = self.table.number_request(), self.hub.now_ns
            header.key = derive(derive(self.requests_key, header.request), FIRST_STEP)
        return Gateway._on_call(self, caller, message)


cdef class Workers(Peer):
    """To an engine, the workers of all the cores: what it posts to them becomes a task."""

    cdef int post(self, Message* message) except -1 nogil:
        if message.header.kind == CALL_MESSAGE:
            return (<CoreEngine>self.role).place(message)
        if message.header.kind == CANCEL_MESSAGE:
            return (<CoreEngine>self.role).cancel(<uint32_t>message.header.tag)
        return (<CoreEngine>self.role).resume(message)


cdef class CoreEngine(Engine):
    cdef readonly Scheduler scheduler
    cdef SharedTable table
    cdef Workers peer
    cdef Worker worker  # this core's own
    cdef int core
    cdef int most_queued
    cdef uint64_t answering  # the tag of the call whose reply has just been taken from the table

    def __init__(self, hub, deployment, listener, max_queue, SharedTable table, int core):
        Engine.__init__(self, hub, deployment, 0, listener, max_queue, False)
        rules = Rules(deployment, deployment.groups[0], guarded=True)
        self.scheduler = new_scheduler(rules, table, deployment.scenario.seed, 0, core, contained=True)
        self.dispatcher, self.wake_ns = self.scheduler.dispatcher, self.scheduler.dispatcher.wake_ns
        self.table, self.core, self.most_queued, self.peer = table, core, max_queue, Workers()
        self.peer.role, self.peer.references = self, 1
        for thread in range(self.dispatcher.pools.count):
            self.add_worker(thread, self.peer)

    def policy_of(self, kind):
        return self.scheduler.placement if kind == "placement" else Engine.policy_of(self, kind)

    def swap(self, kind, Policy policy):
        policy.contained = True
        self.scheduler.swap(policy, self.hub.now_ns)
        self._obey()

    cdef int expire(self) except -1 nogil:
        Engine.expire(self)
        self.scheduler.tick(self.hub.now_ns)
        self.wake_ns = self.dispatcher.wake_ns
        return 0

    cdef int place(self, Message* job) except -1 nogil:
        """The dispatcher has started a call."""
        cdef int call = <uint32_t>job.header.tag, parent = NONE
        cdef Call* kept = tagged(self.dispatcher.calls.records[call].origin.tag)
        if kept.caller == <void*>self.peer and not kept.message.header.flags & DETACHED:
            parent = _task_of(kept.message.header.tag)
        cdef int task = self.scheduler.open(call, parent, self.hub.now_ns)
        if task == NONE:
            self.input.outcome = SHED
            return self._tell(COMPLETE, call)
        self.dispatcher.calls.records[call].child = task  # A running call is in none of its queues.
        job.header.tag = self._tag_of(task)
        self._wake(self.scheduler.summon(self._post(task, job)))
        return 0

    cdef int cancel(self, int call) except -1 nogil:
        cdef Message cancel
        cdef int task = self.dispatcher.calls.records[call].child
        if self.scheduler.cancel(task) != NONE:
            make_answer(&cancel, self._tag_of(task), 0, 0)
            cancel.header.kind = CANCEL_MESSAGE
            task = self.scheduler.open_continuation(task, self.hub.now_ns)
            if task != NONE:
                self._post(task, &cancel)
        return 0

    cdef int resume(self, Message* message) except -1 nogil:
        """What a job waited for has come. Unless it has waited in this core's queue already, it does now."""
        cdef int task = NONE
        if message.header.tag != self.answering:
            task = self.scheduler.open_continuation(_task_of(message.header.tag), self.hub.now_ns)
        return self._hand_to_worker(message) if task == NONE else self._post(task, message)

    cdef bint take(self) except -1 nogil:
        """Take this core's next task, if it has one, and leave the worker what it is to do for it."""
        cdef Message message
        cdef int task = self.scheduler.take(self.hub.now_ns)
        if task == NONE:
            return False
        record, call = self.table.tasks + task, self.table.calls + task
        self.table.get(task, &message)
        if record.kind == REPLY:
            self._complete(record.call, call.outcome, &message)
        elif record.kind != BEGIN or call.outcome == PENDING:
            self._hand_to_worker(&message)
        if record.kind != BEGIN:
            self.scheduler.close(task, self.hub.now_ns)
        elif call.outcome != PENDING:
            self._wake(self.scheduler.finish(task, call.outcome, self.hub.now_ns))
        return True

    cdef bint _hear_gateway(self, Peer gateway, Message* message) except -1 nogil:
        cdef int core
        self.max_queue = self.most_queued  # The queues that count are those of the cores.
        for core in range(self.table.core_count if self.most_queued < NO_LIMIT else 0):
            self.max_queue -= self.table.cores[core].unpinned
        return Engine._hear_gateway(self, gateway, message)

    cdef bint _on_finish(self, Peer worker, Message* message) except -1 nogil:
        cdef int task = <uint32_t>message.header.tag
        cdef Outcome outcome = COMPLETED if message.header.outcome == COMPLETED else FAILED
        if message.header.flags & HAS_TRACEBACK:
            self._report_traceback(self.table.calls[task].origin.function, message)
        if outcome != COMPLETED:
            message.header.size_bytes = 0
        self.table.put(task, message)
        self._wake(self.scheduler.finish(task, outcome, self.hub.now_ns))
        return True

    cdef CallRecord* _running_on(self, Peer worker, unsigned int call) noexcept nogil:
        return self.table.calls + call if self.table.tasks[call].state == HELD else NULL

    cdef int _tell(self, InputKind kind, int subject) except -1 nogil:
        self.input.origin.parent = NONE  # A caller's record is in the dispatcher of its own home.
        return Engine._tell(self, kind, subject)

    cdef int _complete(self, int call, Outcome outcome, Message* result) except -1 nogil:
        record = self.dispatcher.calls.records + call
        if record.state == RUNNING:
            header = &tagged(record.origin.tag).message.header[0]
            header.flags |= result.header.flags & WAS_SHED
            self.answering = header.tag if tagged(record.origin.tag).caller == <void*>self.peer else 0
        self.result, self.input.outcome = result, outcome
        self._tell(COMPLETE, call)
        self.answering = 0
        return 0

    cdef int _hand_to_worker(self, Message* message) except -1 nogil:
        if message.header.kind == WAIT_IS_OVER:
            return add_alarm(self.worker.alarms, 0, message.header.tag)
        if message.header.kind == CANCEL_MESSAGE and <uint32_t>message.header.tag >= self.worker.capacity:
            return 0  # It ended elsewhere, just as it was cancelled.
        return put_message(self.worker.link, self.worker.link.input, message)

    cdef int _post(self, int task, Message* message) except -1 nogil:
        """Returns the core that it goes to."""
        self.table.put(task, message)
        cdef int core = self.scheduler.post(task)
        self._wake(core)
        return core

    cdef inline void _wake(self, int core) noexcept nogil:
        if core != NONE and core != self.core:
            self.table.knock(core)

    cdef inline uint64_t _tag_of(self, int task) noexcept nogil:
        return <uint64_t>self.table.tasks[task].number << 32 | task


cdef inline int _task_of(uint64_t note) noexcept nogil:
    """That of the job which waits for something, unless the job has been given up."""
    job = (<Note*><size_t>note).job
    return NONE if job.reported else <int><uint32_t>job.call.tag


@cython.final
cdef class Executor(Host):
    """It waits in its worker's place: for the network, for the table, and for the worker's own loop."""

    cdef CoreEngine engine
    cdef Worker worker
    cdef IoThread thread
    cdef Poller poller
    cdef Door* door
    cdef Link bell[1]
    cdef int64_t guard_ns
    cdef int64_t grace_ns
    cdef bint emulates

    def __init__(self, CoreEngine engine, Worker worker):
        runtime = engine.dispatcher.rules.group.runtime
        self.engine, self.worker = engine, worker
        self.poller, self.thread = worker.poller, engine.hub.threads[0]
        self.door, self.emulates = engine.table.doors + engine.core, runtime.emulate_cores
        self.grace_ns = nanoseconds(runtime.grace) or NEVER // 4
        self.guard_ns = (nanoseconds(runtime.timeout) or NEVER // 4) + self.grace_ns
        engine.worker, worker.host, self.thread.poller = worker, self, self.poller
        self.thread.marker = worker.marker  # It knows for how long tasks have kept the network waiting.
        worker.link.output.start = worker.link.output.end  # Nobody waits to hear that it is ready.
        engine.table.open_bell(engine.core, self.bell)
        self.poller.add(self.bell)
        self.poller.add(self.thread.doorbell)

    def open(self):
        """Calls may be placed here from now on."""
        self.engine.scheduler.core.down = False

    cdef int serve(self, int64_t until_ns) except -1 nogil:
        cdef int64_t wake_ns = 0
        self.send()  # The worker's loop may have run a handler meanwhile.
        while True:
            self._wait(min(wake_ns, until_ns, next_due_ns(self.worker.alarms)))
            wake_ns = self.thread._turn()
            self.poller.ready_count = 0
            if self._run_next():
                wake_ns = 0
            if self.worker.interrupted or self.poller.now_ns >= until_ns:
                return 0

    cdef int send(self) except -1 nogil:
        """Tell the engine what the worker has said."""
        cdef Message message
        if not length(self.worker.link.output):
            return 0
        move_all(self.worker.link.output, self.engine.peer.link.input)
        self.engine.hub.lock(<void*>self.thread)
        while next_message(self.engine.peer.link, &message):
            self.engine.hear(self.engine.peer, &message)
        self.engine.hub.unlock()
        return 0

    cdef bint work(self, int64_t amount_ns) except -1 nogil:
        cdef timespec end
        self.door.overdue_ns += amount_ns  # However long, that is no hang.
        if not self.emulates:
            return False
        self.door.slept_ns += amount_ns
        end.tv_sec, end.tv_nsec = divmod(monotonic_ns() + amount_ns, 1_000_000_000LL)
        while clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR:
            pass
        return True

    cdef int _wait(self, int64_t until_ns) except -1 nogil:
        cdef int index
        self.door.overdue_ns = NEVER
        if self.worker.marker is None or not until_ns:  # A glance between two tasks is no wait.
            self.poller.wait(until_ns)
        else:
            self.worker.marker.wait(self.poller, until_ns)
        self.door.overdue_ns = self.poller.now_ns + self.guard_ns
        if load(self.door.bell.written):
            exchange(self.door.bell.written, 0)
        for index in range(self.poller.ready_count):
            link = self.poller.ready[index]
            self.worker.interrupted |= not link.owner and link != self.bell and link != self.thread.doorbell
        return 0

    cdef bint _run_next(self) except -1 nogil:
        """Returns whether there was a task. The hub's time is that of the turn just taken."""
        cdef Message wait
        cdef int running
        cdef bint took
        while self.worker.alarms.count and 0 < next_due_ns(self.worker.alarms) <= self.poller.now_ns:
            make_answer(&wait, take_alarm(self.worker.alarms), 0, 0)
            wait.header.kind = WAIT_IS_OVER
            self.engine.resume(&wait)
        took = self.engine.take()
        running = self.engine.scheduler.core.running
        if running != NONE and self.engine.table.calls[running].lane != NONE:
            expires_ns = self.engine.table.calls[running].expires_ns
            self.door.overdue_ns = max(self.poller.now_ns, expires_ns) + self.grace_ns
        if length(self.worker.link.input) or not next_due_ns(self.worker.alarms):
            self.worker.take_turn()
            took = True
        if took:
            self.engine.scheduler.rest(self.poller.clock_ns())
        return took
