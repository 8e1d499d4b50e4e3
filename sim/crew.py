"""A simulated mid-tier: threads that do as the roster says, and run the dispatcher themselves.

Its two sockets, for requests and for replies, stand in the world as threads that only intercept messages.
One lock guards them and the queues. Every message and every wake-up holds it. The reader polls its socket
without it, but each other poller takes it for every look, which is how pollers come to delay real work.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.memory import Arena, recycle
from cython.cimports.tailtwin.model.walker import has_need
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.policies.roster import (
    GLANCE,
    LISTEN,
    POLL_FOR_TURN,
    RUN_JOB,
    TAKE_REPLY,
    Item,
    Member,
    Roster,
    next_member,
)
from cython.cimports.tailtwin.sim.crew import Hand
from cython.cimports.tailtwin.sim.messages import BLOCK, BUSY, POLL, Route, Task, Thread, append, take
from cython.cimports.tailtwin.sim.records import Call, Job, Node, World, as_call, as_job, as_note, node_of
from cython.cimports.tailtwin.sim.scripts import Scripts
from cython.cimports.tailtwin.sim.servers import call_directly
from cython.cimports.tailtwin.sim.threads import deliver, send, spend, start
from cython.cimports.tailtwin.sim.tracing import trace_send
from cython.cimports.tailtwin.sim.workers import advance, on_start, take_reply, take_timer

from tailtwin.model.platform import Platform
from tailtwin.model.units import nanoseconds


class Crew:
    signal: Route
    interrupt: Route
    alarm: Route
    last_reader: Hand

    def open(self, world: World, node: Node, platform: Platform) -> int:
        self.roster, self.world, self.node = Roster(), world, node
        self.hold_ns, self.move_ns = nanoseconds(platform.server_lock), nanoseconds(platform.socket_move)
        self.lock_free_ns = self.polled_ns = self.pollers = 0
        self.signal[0] = node.wiring.mailbox[0]
        self.signal.handler = self.interrupt.handler = _on_step
        self.interrupt.handle_ns = nanoseconds(platform.epoll)
        self.alarm.handler, self.alarm.handle_ns = _on_alarm, node.wiring.timer.handle_ns
        self.front, self.back, self.timekeeper = self.new_hand(), self.new_hand(), self.new_hand()
        node.front, node.back = self.front.thread, self.back.thread
        node.front.intercept, node.back.intercept = _on_request, _on_response
        node.front.outside = node.back.outside = True
        node.front.activity = node.back.activity = BUSY  # Nothing is to run in line on them.
        node.back.engine = node.io_threads
        self.roster.change_to(cython.cast(Dispatcher, node.dispatcher).switching.staffing)
        return self.wake_roused(cython.NULL)

    def step(self, hand: Hand) -> int:
        """Begin the next thing that a thread has to do, and come back when that is done."""
        thread = hand.thread
        if thread.agenda.first:
            pass
        elif hand.unread.first:
            task = take(hand.unread)
            if task.trail:
                trace_send(thread, task)
            has_moved = bool(not hand.awaits_reply and hand != self.last_reader)
            self.last_reader = hand if has_moved else self.last_reader
            self.take_lock(thread, has_moved * self.move_ns)
            append(thread.agenda, task)
        elif hand.errand:
            call, hand.errand = hand.errand, cython.NULL
            self.issue(thread, call)
        elif hand.job != cython.NULL and hand.was_resumed:
            hand.was_resumed = False
            advance(thread, hand.job.task)
        elif hand.awaits_reply or (hand.job != cython.NULL and hand.job.is_synchronous):
            return self.rest(hand, False)
        else:
            if hand.job:
                hand.job.holder, hand.job = cython.NULL, cython.NULL
            if not self.take_duty(hand):
                return 0
        spend(thread, hand.step, 0, _on_step)
        return 0

    def take_duty(self, hand: Hand) -> int:
        """Returns false if it rests."""
        thread, step = hand.thread, self.roster.next_step(hand.member)
        task = cython.cast(cython.pointer[Task], hand.member.item)
        is_busy = True
        if step in (RUN_JOB, TAKE_REPLY) and task.trail != cython.NULL:
            trace_send(thread, task)
        if step == RUN_JOB:
            hand.job, hand.was_resumed = as_job(task), False
            hand.job.holder, hand.job.is_synchronous = thread, not self.roster.staffing.asynchronous
        elif step == TAKE_REPLY:
            self.take_lock(thread, 0)
            append(thread.agenda, task)
        elif step == GLANCE or (step == LISTEN and self.front.unread.first != cython.NULL):
            hand.unread[0] = self.front.unread[0]
            self.front.unread.first = cython.NULL
        else:
            is_busy, hand.listens = False, step == LISTEN
            self.rest(hand, step == POLL_FOR_TURN or (hand.listens and self.roster.staffing.polls))
        self.wake_roused(thread)
        if step == RUN_JOB:
            spend(thread, task, self.node.wiring.start.handle_ns, on_start)
        return is_busy

    def carry_on(self, hand: Hand, job: Job) -> int:
        """A job has been resumed. Whoever has it in hand runs it on, or else this thread takes it."""
        if not job.holder:
            job.holder, hand.job = hand.thread, job
        holder = _hand(job.holder)
        holder.was_resumed = True
        if holder.rests and (not job.plan.ops or has_need(job.walk, self.world.strands)):
            self.wake(holder, hand.thread)
        return 0

    def issue(self, thread: Thread, call: Call) -> int:
        self.take_lock(thread, 0)
        if self.node.wiring.server_threads:
            return call_directly(thread, call)
        return send(thread, call.task, self.node.wiring.invoke, thread)

    def rest(self, hand: Hand, polls: bool) -> int:
        hand.rests, hand.thread.waiting = True, POLL if polls else BLOCK
        self.pollers += polls and not hand.listens
        return 0

    def wake(self, hand: Hand, waker: Thread) -> int:
        """With no `waker`, a socket does."""
        was_polling = bool(hand.thread.waiting == POLL)
        self.pollers -= was_polling and not hand.listens
        hand.rests = hand.listens = False
        hand.thread.waiting = BLOCK
        if waker == cython.NULL or was_polling:
            hand.step.route, hand.step.to = self.interrupt, hand.thread
            return deliver(hand.step)
        self.take_lock(waker, 0)
        return send(waker, hand.step, self.signal, hand.thread)

    def wake_roused(self, waker: Thread) -> int:
        while self.roster.roused.first:
            self.wake(self.hand_for(next_member(self.roster.roused)), waker)
        is_called, self.roster.reader_is_called = self.roster.reader_is_called, False
        if is_called and self.roster.reader != cython.NULL and self.hand_for(self.roster.reader).listens:
            self.wake(self.hand_for(self.roster.reader), waker)
        return 0

    def take_lock(self, thread: Thread, extra_ns: int) -> None:
        """The lock is fair: a poller that has had its turn goes to the back of the line."""
        asked_ns = self.world.clock.now_ns + thread.runner.debt_ns
        held_ns = max(asked_ns, self.lock_free_ns)
        if self.pollers and asked_ns >= self.polled_ns:
            # If it is not held for real work, one of them is half way through its turn.
            held_ns += self.pollers * self.hold_ns - (self.hold_ns // 2 if held_ns == asked_ns else 0)
            self.polled_ns = held_ns
        self.lock_free_ns = held_ns + self.hold_ns + extra_ns
        if self.hold_ns + extra_ns:
            thread.runner.debt_ns += self.lock_free_ns - asked_ns

    def hand_for(self, member: Member) -> Hand:
        if not member.thread:
            member.thread = self.new_hand()
            cython.cast(cython.pointer[Hand], member.thread).member = member
        return cython.cast(cython.pointer[Hand], member.thread)

    def new_hand(self) -> Hand:
        hand = cython.cast(
            cython.pointer[Hand], cython.cast(Arena, self.world.arena).take(cython.sizeof(Hand))
        )
        hand.crew, hand.rests = cython.cast(cython.p_void, self), True
        thread = hand.thread
        thread.world, thread.node, thread.engine, thread.intercept = self.world, self.node, thread, _on_output
        domain = self.node.worker_domain
        start(thread, domain)
        if domain.cores.sibling:  # Linux gives a new thread a whole core while there are any.
            place = 2 * (domain.threads_made - 1)
            thread.runner.core = domain.cores + (place + place // domain.size % 2) % domain.size
        return hand


def hand_over(thread: Thread, job: Job) -> int:
    """`thread` has told the dispatcher something, and that has started a call of the mid-tier."""
    crew = _hand(job.worker).crew
    by = _hand(thread).member if thread.intercept else cython.NULL
    cython.cast(Crew, crew).roster.add_job(cython.cast(cython.pointer[Item], job), by)
    return cython.cast(Crew, crew).wake_roused(thread)


def switch_threads(thread: Thread) -> int:
    node = node_of(thread)
    crew = _hand(node.front).crew
    cython.cast(Crew, crew).roster.change_to(cython.cast(Dispatcher, node.dispatcher).switching.staffing)
    return cython.cast(Crew, crew).wake_roused(thread)


def _hand(thread: Thread) -> Hand:
    return cython.cast(cython.pointer[Hand], thread)


def _on_request(front: Thread, task: Task) -> int:
    crew = _hand(front).crew
    append(_hand(front).unread, task)
    reader = cython.cast(Crew, crew).roster.reader
    if reader == cython.NULL or not cython.cast(Crew, crew).hand_for(reader).listens:
        return 0
    if task.trail:
        trace_send(cython.cast(Crew, crew).hand_for(reader).thread, task)
    return cython.cast(Crew, crew).wake(cython.cast(Crew, crew).hand_for(reader), cython.NULL)


def _on_response(back: Thread, task: Task) -> int:
    """All that is sent to a job's worker comes here: a reply, a timer or a cancellation."""
    crew, wiring = _hand(back).crew, node_of(back).wiring
    world = cython.cast(Crew, crew).world
    if task.route == wiring.timer:
        task.route, task.to = cython.cast(Crew, crew).alarm, cython.cast(Crew, crew).timekeeper.thread
        return deliver(task)
    if task.route == wiring.cancel:
        # Its thread cannot be spared, so the job starts nothing more, and ends when its calls have.
        job = as_note(task).job
        if job.worker == back and job.record_id == as_note(task).number and not job.reported:
            job.walk.failed = True
            if not job.plan.ops:
                cython.cast(Scripts, world.scripts).cancel(job)
        recycle(world.notes, task)
        return 0
    task.run, courier = _on_reply, _hand(as_call(task).courier)
    if not courier:
        cython.cast(Crew, crew).roster.add_reply(cython.cast(cython.pointer[Item], task))
        return cython.cast(Crew, crew).wake_roused(cython.NULL)
    append(courier.unread, task)
    if task.trail:
        trace_send(courier.thread, task)
    return cython.cast(Crew, crew).wake(courier, cython.NULL) if courier.rests else 0


def _on_output(thread: Thread, task: Task) -> int:
    """A job makes a call, or ends. Its thread may still owe the work that came before."""
    if task == _hand(thread).job.task:
        _hand(thread).job = cython.NULL
        spend(thread, task, 0, _on_finish)
    else:
        as_call(task).courier = cython.NULL
        spend(thread, task, 0, _on_call)
    return 0


def _on_call(thread: Thread, task: Task) -> int:
    crew, call = _hand(thread).crew, as_call(task)
    forks = bool(call.caller != cython.NULL and call.caller.is_synchronous)
    member = cython.cast(Crew, crew).roster.lend() if forks else cython.NULL
    if not member:
        return cython.cast(Crew, crew).issue(thread, call)
    courier = cython.cast(Crew, crew).hand_for(member)
    call.courier, courier.errand, courier.awaits_reply = courier.thread, call, True
    return cython.cast(Crew, crew).wake_roused(thread)


def _on_finish(thread: Thread, task: Task) -> int:
    cython.cast(Crew, _hand(thread).crew).take_lock(thread, 0)
    return send(thread, task, node_of(thread).wiring.finish, thread)


def _on_reply(thread: Thread, task: Task) -> int:
    hand = _hand(thread)
    hand.awaits_reply = False
    is_timer = bool(task.route == cython.cast(Crew, hand.crew).alarm)
    job = take_timer(thread, task) if is_timer else take_reply(thread, task)
    return cython.cast(Crew, hand.crew).carry_on(hand, job)


def _on_alarm(thread: Thread, task: Task) -> int:
    """One thread keeps every job's timers."""
    if as_note(task).job.is_synchronous:
        return _on_reply(thread, task)
    crew = _hand(thread).crew
    task.cost_ns, task.run = 0, _on_reply
    cython.cast(Crew, crew).roster.add_reply(cython.cast(cython.pointer[Item], task))
    return cython.cast(Crew, crew).wake_roused(thread)


def _on_step(thread: Thread, task: Task) -> int:
    return cython.cast(Crew, _hand(thread).crew).step(_hand(thread))
