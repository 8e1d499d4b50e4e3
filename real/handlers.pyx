"""Runs users' handlers in a live worker, where they may await any asyncio library as well as `ctx`."""

cimport cython
from cpython.contextvars cimport PyContext_CopyCurrent, PyContext_Enter, PyContext_Exit
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int64_t

from tailtwin.model.draws cimport NEVER
from tailtwin.model.program cimport Action
from tailtwin.model.script cimport ASK_CALL, ASK_EVENT, ASK_GATHER, ASK_WAIT, ASK_WORK, Ask, Script, Strand
from tailtwin.real.links cimport Link, open_link
from tailtwin.real.messages cimport MAX_PAYLOAD_BYTES, Message
from tailtwin.real.workers cimport Job, Worker

import asyncio
from asyncio import CancelledError, _enter_task, _leave_task
from functools import partial

from tailtwin.model.context import CallFailed
from tailtwin.model.usercode import own_traceback
from tailtwin.policies.views import OUTCOMES
from tailtwin.real.channels import End
from tailtwin.real.loop import Carrier, WorkerLoop

cdef int64_t TRACEBACK_GAP_NS = 1_000_000_000
cdef int MOST_IDLE_LOANS = 1024

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(object)


@cython.final
cdef class Loan:
    """A carrier, and the strand that has it."""

    cdef Loan next_idle
    cdef object task
    cdef Py_ssize_t own_references
    cdef object context
    cdef LiveScript script
    cdef Strand strand
    cdef object cancellation  # to be thrown at its next step
    cdef bint is_spent  # asyncio has dealt with its task, which is not to be lent again

    def cancel(self, message):
        self.is_spent = True
        if self.script is not None:
            self.script.cancel(self.strand, message)
            self.script.worker.loop.call_soon(self.script.advance)


@cython.final
cdef class LiveScript(Script):
    cdef HandlerWorker worker
    cdef Job* job  # NULL once it has been reported

    @property
    def now_ns(self):
        return self.worker.poller.clock_ns()

    cpdef advance(self):
        cdef Ask ask
        if self.running is not None or not self.job:
            return
        if self.worker.marker is not None:
            self.worker.marker.begin_run(self.job.call)
        while (ask := self.next_ask()) is not None:
            if ask.kind != ASK_EVENT:
                self._issue(ask)
            elif ask.subject is None:
                self.worker.loop.call_soon(self._wake, ask)
            else:
                ask.subject.add_done_callback(partial(self._wake, ask))
        if self.finished:
            self.worker.end(self)
        if self.worker.marker is not None:
            self.worker.marker.end_run()

    def _wake(self, Ask ask, future=None):
        self.settle(ask, None, None)  # The future itself gives its outcome when it is resumed.
        self.advance()

    cdef int _issue(self, Ask ask) except -1:
        cdef Action action
        if ask.kind == ASK_WORK:
            with nogil:
                return self.worker.work(ask.amount_ns)
        if ask.kind == ASK_CALL and len(ask.payload) > MAX_PAYLOAD_BYTES:
            error = ValueError("a payload is over the limit of 16 MB")
            if not ask.detach:
                return self.deliver(ask, None, error)
            if self.ready is None:
                raise error
            self.ready.error = error
            return 0
        if not ask.detach:
            Py_INCREF(ask)
        if ask.kind == ASK_WAIT:
            return self.worker.wait(self.job, <void*>ask, ask.amount_ns)
        action.waiter, action.key, action.subject = <void*>ask, ask.key, ask.function
        action.detach, action.gateway = ask.detach, ask.gateway
        return self.worker.call(self.job, &action, ask.payload, len(ask.payload))

    cdef int deliver(self, Ask ask, object value, object error) except -1:
        """To its strand or, if another task awaits it, to that task's future."""
        if ask.subject is None:
            self.settle(ask, value, error)
        elif not ask.subject.done():
            ask.subject.set_result(value) if error is None else ask.subject.set_exception(error)
        return 0

    cdef int cancel(self, Strand strand, object message) except -1:
        """As asyncio cancels a task: by way of what it waits for."""
        cdef Ask ask = strand.awaiting
        error = CancelledError() if message is None else CancelledError(message)
        if strand.ended:
            return 0
        if strand.unfinished:
            for branch in strand.branches:
                self.cancel(branch, message)
        elif strand.carrier is None:  # It has not begun.
            strand.error = error
        elif ask is None:
            (<Loan>strand.carrier).cancellation = error
        elif not (ask.kind == ASK_EVENT and ask.subject is not None and ask.subject.cancel(message)):
            self.settle(ask, None, error)
        return 0

    cdef Ask step(self, Strand strand):
        cdef Loan loan = self._loan_of(strand)
        cdef Ask ask
        if loan.cancellation is not None:
            strand.error, loan.cancellation = loan.cancellation, None
        self.worker.enter(loan)
        PyContext_Enter(loan.context)
        try:
            ask = Script.step(self, strand)
        except KeyboardInterrupt as raised:  # The handler's own: Ctrl-C does not reach a worker.
            ask, strand.error = None, raised
        finally:
            PyContext_Exit(loan.context)
        if ask is None:
            strand.carrier = None
            self.worker.take_back(loan)
        if not self.worker.in_turn:
            self.worker.enter(None)
        return ask

    cdef Ask foreign(self, object yielded):
        self._loan_of(self.running).is_spent = True
        if yielded is not None:  # `asyncio.sleep(0)` yields nothing at all.
            if not asyncio.isfuture(yielded):
                self._loan_of(self.running).cancellation = RuntimeError(f"a handler cannot await {yielded!r}")
                return self.event(None)
            yielded._asyncio_future_blocking = False
        return self.event(yielded)

    cdef object adopt(self, Ask ask):
        """A task of the handler's own, as from `asyncio.gather`, awaits what `ctx` gave."""
        if not self.job:
            raise RuntimeError("ctx is of no use once its handler has returned")
        if ask.kind == ASK_GATHER:
            return _gather(ask.subject).__await__()
        if ask.kind == ASK_EVENT:
            future = self.worker.loop.create_future()
            ask.subject.add_done_callback(partial(_end_wait, future))
            return future.__await__()
        ask.subject = self.worker.loop.create_future()
        self._issue(ask)
        if ask.kind == ASK_WORK or ask.detach:
            self.deliver(ask, b"" if ask.detach else None, None)
        return ask.subject.__await__()

    cdef Loan _loan_of(self, Strand strand):
        cdef Loan loan = strand.carrier
        if loan is None:
            loan = strand.carrier = self.worker.lend()
            loan.script, loan.strand = self, strand
            if strand.parent is None:
                loan.context = PyContext_CopyCurrent()
            else:
                loan.context = (<Loan>strand.parent.carrier).context.copy()
        return loan


def _end_wait(future, event):
    if not future.done():
        future.set_result(None)


async def _gather(branches):
    outcomes = await asyncio.gather(*map(_awaiting, branches), return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes


async def _awaiting(awaitable):
    return await awaitable


@cython.final
cdef class HandlerWorker(Worker):
    cdef object handlers
    cdef readonly object loop
    cdef Link loop_link[1]
    cdef Loan idle_loan
    cdef int idle_loans
    cdef Loan entered  # whose task is the current one
    cdef bint in_turn
    cdef object line  # to the shared log, if there is one
    cdef dict traceback_after_ns  # by function

    def __init__(self, handlers, *arguments):
        Worker.__init__(self, *arguments)
        self.handlers, self.traceback_after_ns = handlers, {}
        self.loop = WorkerLoop(self._serve_for_loop, self._interrupt)
        open_link(self.loop_link, End("signal", (self.loop.epoll_fd,)))
        self.poller.add(self.loop_link)

    def run(self):
        asyncio.set_event_loop(self.loop)
        self.loop.run_forever()

    def add_line(self, open_line):
        self.line = open_line(self.poller)
        return self.line

    def _serve_for_loop(self, timeout_s):
        cdef int64_t until_ns = NEVER if timeout_s is None else self.poller.clock_ns() + int(timeout_s * 1e9)
        self.interrupted = False
        with nogil:
            self.serve(until_ns)

    def _interrupt(self):
        self.interrupted = True

    cdef int take_turn(self) except -1 nogil:
        with gil:  # Once for the batch.
            self.in_turn = True
            Worker.take_turn(self)
            if self.line is not None:
                self.line.pump()
                self.poller.send(self.link)
            self.in_turn = False
            return self.enter(None)

    cdef int enter(self, Loan loan) except -1:
        """Calls that end at once take the same loan one after another, so it stays entered between them."""
        if loan is not self.entered:
            if self.entered is not None:
                _leave_task(self.loop, self.entered.task)
            if loan is not None:
                _enter_task(self.loop, loan.task)
            self.entered = loan
        return 0

    cdef int begin_script(self, Job* job, Message* message) except -1 nogil:
        with gil:
            script = <LiveScript>LiveScript.__new__(LiveScript)
            script.worker, script.job, job.script = self, job, <void*>script
            Py_INCREF(script)
            payload = message.payload[: message.header.size_bytes]
            script.begin(self.handlers, job.call.function, job.call.request, job.call.key, payload)
            script.advance()
        return 0

    cdef int resume_script(self, Job* job, void* waiter, Message* answer) except -1 nogil:
        with gil:
            ask = <Ask>waiter
            Py_DECREF(ask)
            script = <LiveScript>ask.script
            if not answer:
                script.deliver(ask, None, None)
            elif answer.header.outcome:
                failure = CallFailed(self.handlers.names[ask.function], OUTCOMES[answer.header.outcome])
                script.deliver(ask, None, failure)
            else:
                script.deliver(ask, answer.payload[: answer.header.size_bytes], None)
            script.advance()
        return 0

    cdef int cancel_script(self, Job* job) except -1 nogil:
        with gil:
            script = <LiveScript>job.script
            (<Loan>script.body.carrier).task.cancel("the call timed out")
        return 0

    cdef int end(self, LiveScript script) except -1:
        cdef bytes payload = script.output
        failure, script.failure = script.failure, None
        if payload is not None and len(payload) > MAX_PAYLOAD_BYTES:
            payload, failure = None, ValueError("a handler's output is over the limit of 16 MB")
        cdef bint failed = payload is None
        if failed:
            payload = self._traceback(script.index, failure)
        self.finish(script.job, failed, payload, len(payload))
        self.release(script.job)
        script.job = NULL
        Py_DECREF(script)
        return 0

    cdef bytes _traceback(self, int function, object failure):
        """At most one a second for each function: they are slow to make, and to read."""
        if failure is None or isinstance(failure, CancelledError):
            return b""
        if self.poller.now_ns < self.traceback_after_ns.get(function, 0):
            return b""
        self.traceback_after_ns[function] = self.poller.now_ns + TRACEBACK_GAP_NS
        return own_traceback(failure).encode(errors="replace")

    cdef Loan lend(self):
        cdef Loan loan = self.idle_loan
        if loan is not None:
            self.idle_loan, self.idle_loans, loan.next_idle = loan.next_idle, self.idle_loans - 1, None
            return loan
        loan = Loan()
        loan.task = Carrier(self.loop)
        loan.task.on_cancel = loan.cancel
        self.enter(loan)
        loan.own_references = Py_REFCNT(loan.task)
        return loan

    cdef int take_back(self, Loan loan) except -1:
        """A task that anything still refers to must end with its handler, as that thing expects."""
        loan.script = loan.strand = loan.context = loan.cancellation = None
        loan.is_spent |= Py_REFCNT(loan.task) > loan.own_references
        if loan.is_spent or self.idle_loans > MOST_IDLE_LOANS:
            loan.task.dismiss()
        else:
            loan.next_idle, self.idle_loan, self.idle_loans = self.idle_loan, loan, self.idle_loans + 1
        return 0
