"""A mid-tier's threads, in either world: each one's duty, what it does next, and who must be woken.

    front socket ─▶ receivers ─▶ jobs ─▶ workers ─▶ leaves ─▶ replies ─▶ responders
                        └─ in-line ─┘                 └─ synchronous: a spare thread for each call

One receiver at a time is the reader, which waits on the socket. An in-line reader that begins a call wakes
another to take its place. Workers and responders wait their turn in line, as on a condition variable.
A switch changes the pools' sizes; a thread that is one too many finishes what it has, and then parks.

Like the dispatcher it has no clock and does no I/O. After each use, its world wakes those in `roused`.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.roster import (
    GLANCE,
    LISTEN,
    MOST_MEMBERS_FOR_FAN_OUT,
    POLL_FOR_TURN,
    RUN_JOB,
    SLEEP,
    TAKE_REPLY,
    Item,
    Line,
    Member,
    join_line,
    leave_line,
    next_member,
)
from cython.cimports.tailtwin.policies.staffing import (
    RECEIVER,
    RESPONDER,
    SPARE,
    WORKER,
    Duty,
    Staffing,
    runner_duty,
    runs_alike,
)


class Roster:
    staffing: Staffing
    on_duty: list[int]
    idle: Line
    jobs: Line
    replies: Line
    roused: Line
    reader: Member
    newest: Member

    def __init__(self) -> None:
        self.arena = Arena()
        self.member_count, self.reader_is_called = 0, False

    def change_to(self, staffing: Staffing) -> int:
        waits_otherwise = bool(staffing.polls != self.staffing.polls)
        runs_otherwise = bool(not runs_alike(staffing, self.staffing))
        member = self.newest if runs_otherwise else cython.NULL
        while member:
            if member.is_running:  # The new model must not wait for it.
                self._assign(member, SPARE)
            member = member.made_before
        self.staffing[0] = staffing[0]
        self.reader_is_called |= waits_otherwise or runs_otherwise

        for duty in range(cython.cast(cython.int, SPARE)):
            idle, wanted = self.idle + duty, staffing.threads[duty]
            was_polling = bool(duty != WORKER and staffing.polls != waits_otherwise)
            while idle.first and self.on_duty[duty] > wanted:
                member = next_member(idle)
                self._assign(member, SPARE)
                if was_polling:
                    join_line(self.roused, member)
                else:
                    self._park(member)
            while idle.first and waits_otherwise and duty != WORKER:
                join_line(self.roused, next_member(idle))
            while self.on_duty[duty] < wanted:
                # A parked thread and an idle worker sleep alike, so one becomes the other with no wake-up.
                join_line(idle if duty == WORKER else self.roused, self._enlist(duty))

        job = self.jobs.first
        while job:
            self._rouse(runner_duty(staffing))
            job = job.next
        return 0

    def add_job(self, job: Item, by: Member) -> int:
        """The dispatcher has started a call. `by` is the member that told it what led to this, or NULL."""
        join_line(self.jobs, job)
        if by == cython.NULL or by.duty != runner_duty(self.staffing) or by.has_claim:
            return self._rouse(runner_duty(self.staffing))
        by.has_claim = True
        return 0

    def add_reply(self, reply: Item) -> int:
        join_line(self.replies, reply)
        return self._rouse(RESPONDER)

    def lend(self) -> Member:
        """A spare thread for one call of a synchronous job; NULL if the job's own must make it."""
        if self.member_count >= MOST_MEMBERS_FOR_FAN_OUT and not self.idle[cython.cast(Duty, SPARE)].first:
            return cython.NULL
        member = self._enlist(SPARE)
        join_line(self.roused, member)
        return member

    def next_step(self, member: Member) -> int:
        """For a member that has nothing in hand. Returns a `Step`."""
        had_claim, member.has_claim, member.is_running = member.has_claim, False, False
        duty = member.duty
        if duty == WORKER and self.jobs.first != cython.NULL:
            member.item, member.is_running = leave_line(self.jobs), True
            return RUN_JOB
        if duty == RESPONDER and self.replies.first != cython.NULL:
            member.item = leave_line(self.replies)
            return TAKE_REPLY
        if duty != SPARE and self.on_duty[duty] <= self.staffing.threads[duty]:
            if duty == RECEIVER:
                return self._receiver_step(member)
            join_line(self.idle + duty, member)
            return POLL_FOR_TURN if duty == RESPONDER and self.staffing.polls else SLEEP
        self._assign(member, SPARE)
        self._leave_socket(member)
        if had_claim and self.jobs.first != cython.NULL:
            self._rouse(runner_duty(self.staffing))
        self._park(member)
        return SLEEP

    def new_spare(self) -> Member:
        member = cython.cast(cython.pointer[Member], self.arena.take(cython.sizeof(Member)))
        member.made_before, self.newest = self.newest, member
        member.duty = SPARE
        self.member_count += 1
        self._park(member)
        return member

    def _receiver_step(self, member: Member) -> int:
        has_job = bool(self.jobs.first != cython.NULL and not self.staffing.dispatches)
        # It looks at the socket between calls, or a backlog would hide the load from the policies.
        if (self.reader == cython.NULL or self.reader == member) and not (has_job and member.has_read):
            self.reader, member.has_read = member, True
            return GLANCE if has_job else LISTEN
        if has_job:
            member.item, member.is_running = leave_line(self.jobs), True
            self._leave_socket(member)
            return RUN_JOB
        join_line(self.idle + member.duty, member)
        return POLL_FOR_TURN if self.staffing.polls else SLEEP

    def _leave_socket(self, member: Member) -> int:
        member.has_read = False
        if self.reader != member:
            return 0
        self.reader = cython.NULL
        return self._rouse(RECEIVER)

    def _rouse(self, duty: Duty) -> int:
        """If all of that duty are busy, the first to finish will look."""
        if self.idle[duty].first:
            join_line(self.roused, next_member(self.idle + duty))
        elif not self.on_duty[duty]:  # It is left over from an earlier model.
            join_line(self.roused, self._enlist(duty))
        elif duty == RECEIVER:
            self.reader_is_called |= self.reader != cython.NULL
        return 0

    def _enlist(self, duty: Duty) -> Member:
        parked = self.idle + cython.cast(Duty, SPARE)
        if not parked.first:
            self.new_spare()
        member = next_member(parked)
        self._assign(member, duty)
        return member

    def _assign(self, member: Member, duty: Duty) -> None:
        self.on_duty[member.duty] -= 1
        self.on_duty[duty] += 1
        member.duty = duty

    def _park(self, member: Member) -> None:
        """The last to park is the first to be used again, while its core is still warm."""
        parked = self.idle + cython.cast(Duty, SPARE)
        member.next = cython.cast(cython.pointer[Member], parked.first)
        parked.first = cython.cast(cython.pointer[Item], member)
