"""Runs users' handlers on a mid-tier's threads. They have no event loop, so one may await only `ctx`."""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF

from tailtwin.model.program cimport BLOCKED, CALL, FINISHED, WAIT, WORK, Action
from tailtwin.model.script cimport ASK_CALL, ASK_WAIT, Ask, Script
from tailtwin.policies.roster cimport Line, join_line, leave_line
from tailtwin.real.crew cimport Crew, Parcel, Seat, SharedJob
from tailtwin.real.linux cimport monotonic_ns
from tailtwin.real.messages cimport MAX_PAYLOAD_BYTES, Message, make_answer
from tailtwin.real.workers cimport Job

from tailtwin.model.usercode import own_traceback
from tailtwin.policies.views import OUTCOMES


@cython.final
cdef class ThreadScript(Script):
    cdef long long epoch_ns
    cdef bytes outgoing  # the payload of its latest call, its output or its traceback

    @property
    def now_ns(self):
        return monotonic_ns() - self.epoch_ns

    cdef Ask foreign(self, object yielded):
        self.running.error = RuntimeError("on a mid-tier's threads a handler may await only what ctx gives")
        return self.step(self.running)

    cdef int next_need(self, Action* action) except -1:
        cdef Ask ask
        while (ask := self.next_ask()) is not None:
            if ask.kind == ASK_CALL and len(ask.payload) > MAX_PAYLOAD_BYTES:
                error = ValueError("a payload is over the limit of 16 MB")
                if ask.detach:
                    self.ready.error = error
                self.settle(ask, None, error)
                continue
            action.waiter, action.key, action.amount_ns = <void*>ask, ask.key, ask.amount_ns
            action.subject, action.detach, action.gateway = ask.function, ask.detach, ask.gateway
            self.outgoing = ask.payload or b""
            if ask.kind not in (ASK_CALL, ASK_WAIT):
                return WORK
            if not ask.detach:
                Py_INCREF(ask)
            return CALL if ask.kind == ASK_CALL else WAIT
        if not self.finished:
            return BLOCKED
        if self.output is not None and len(self.output) > MAX_PAYLOAD_BYTES:
            self.output, self.failure = None, ValueError("a handler's output is over the limit of 16 MB")
        self.outgoing = self.output or b""
        if self.failure is not None:
            self.outgoing = own_traceback(self.failure).encode(errors="replace")
        return FINISHED


@cython.final
cdef class HandlerCrew(Crew):
    cdef object handlers

    def __init__(self, handlers, *arguments):
        Crew.__init__(self, *arguments)
        self.handlers = handlers

    cdef int begin_script(self, Job* job, Message* message) except -1 nogil:
        job.walk.failed, job.walk.ready = False, NULL
        with gil:
            script = <ThreadScript>ThreadScript.__new__(ThreadScript)
            script.epoch_ns, script.outgoing, job.script = self.hub.epoch_ns, b"", <void*>script
            Py_INCREF(script)
            payload = message.payload[: message.header.size_bytes] if message.payload else b""
            script.begin(self.handlers, job.call.function, job.call.request, job.call.key, payload)
        return self._advance(job)

    cdef int resume_script(self, Job* job, void* waiter, Message* answer) except -1 nogil:
        """Only the thread that has a job in hand may touch its handler."""
        cdef Message nothing
        if job.reported:
            with gil:
                Py_DECREF(<object>waiter)
            return 0
        make_answer(&nothing, 0, 0, 0)
        join_line((<SharedJob*>job).answers, self.wrap(answer if answer else &nothing, waiter))
        return self._advance(job)

    cdef int run_on(self, Job* job) except -1 nogil:
        cdef Action action
        cdef Seat* seat = self.seat
        cdef Line* answers = (<SharedJob*>job).answers
        cdef const char* payload = NULL
        cdef size_t size_bytes = 0
        cdef int need = WORK
        cdef bint failed = True
        if self.plan.functions[job.call.function].ops:
            return Crew.run_on(self, job)
        while answers.first or need not in (BLOCKED, FINISHED):
            while answers.first:
                self._settle(<Parcel*>leave_line(answers))
            if job.walk.failed:  # It has timed out.
                need, size_bytes = FINISHED, 0
                break
            self.unlock()
            with gil:
                need = (<ThreadScript>job.script).next_need(&action)
                payload = (<ThreadScript>job.script).outgoing
                size_bytes = len((<ThreadScript>job.script).outgoing)
                failed = (<ThreadScript>job.script).output is None
            self.lock(seat)
            if need == WORK:
                self.work(action.amount_ns)
            elif need == WAIT:
                self.wait(job, action.waiter, action.amount_ns)
            elif need == CALL:
                self.call(job, &action, payload, size_bytes)
        if need == FINISHED:
            self.finish(job, failed, payload, size_bytes)
            with gil:
                Py_DECREF(<object>job.script)
            self.release(job)
        return 0

    cdef int _settle(self, Parcel* parcel) except -1 nogil:
        cdef Message* answer = parcel.message
        with gil:
            ask = <Ask>parcel.subject
            Py_DECREF(ask)
            if ask.kind == ASK_WAIT:
                ask.script.settle(ask, None, None)
            else:
                output = answer.payload[: answer.header.size_bytes] if answer.payload else b""
                ask.script.answer(ask, OUTCOMES[answer.header.outcome], output)
        self.discard(parcel)
        return 0
