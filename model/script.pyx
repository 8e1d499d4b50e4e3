"""One attempt at a call of a Python handler, in either world. It is also the handler's `ctx`.

Like the walker it has no clock: it runs the handler until that asks for something, and is resumed.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.draws cimport derive, fraction
from tailtwin.model.sampler cimport Draws, draw

from functools import lru_cache
from inspect import isawaitable

from tailtwin.model.context import CallFailed
from tailtwin.model.distributions import times
from tailtwin.model.errors import InputError, unknown

cdef extern from "Python.h":
    """
    /* Python's own coroutines, and Cython's. */
    #define tailtwin_is_coroutine(value) (Py_TYPE(value)->tp_as_async \\
        && Py_TYPE(value)->tp_as_async->am_await && Py_TYPE(value)->tp_as_async->am_send)
    """
    bint is_coroutine "tailtwin_is_coroutine"(object value)
    const int PYGEN_RETURN
    int PyIter_Send(object coroutine, object value, PyObject** result) except -1

# Salts that stay clear of those that a world derives from a call's key itself.
cdef uint64_t FIRST_SALT = 64


@cython.final
@cython.freelist(64)
cdef class Ask:
    """Something that a handler awaits."""

    def __await__(self):
        if self.awaited:
            raise RuntimeError("what ctx gives can be awaited only once")
        self.awaited = True
        if self.script.running is None:
            return (yield from self.script.adopt(self))
        return (yield self)


@cython.final
@cython.freelist(64)
cdef class Strand:
    """A coroutine: the handler itself, or a branch of a `gather`."""


cdef class Script:
    """`model.context.Context` says what its public methods do."""

    @property
    def function(self):
        return self.handlers.names[self.index]

    @property
    def log(self):
        raise InputError('the shared log needs a [logbook] table in the scenario, such as dir = "data"')

    flow = store = queue = property(lambda self: self.log)

    def random(self):
        return fraction(self._next_key())

    def work(self, time):
        return self._timed(ASK_WORK, time)

    def wait(self, time):
        return self._timed(ASK_WAIT, time)

    def call(self, function, payload=b"", *, bint detach=False, bint gateway=False):
        index = self.handlers.index_of.get(function)
        if index is None:
            raise unknown("function", function, self.handlers.index_of)
        cdef Ask ask = self._ask(ASK_CALL)
        ask.function, ask.detach, ask.gateway = index, detach, gateway
        ask.payload = _as_bytes(payload, "a payload")
        return ask

    def gather(self, *branches):
        cdef Ask ask = self._ask(ASK_GATHER)
        ask.subject = branches
        return ask

    async def db_get(self, key):
        return self.handlers.store.get(self.handlers.services[self.index], key)

    async def db_set(self, key, value, version):
        return self.handlers.store.set(self.handlers.services[self.index], key, value, version)

    cdef int begin(self, handlers, int function, int64_t request, uint64_t key, bytes payload) except -1:
        self.handlers, self.index, self.request = handlers, function, request
        self.body = _new_strand(None, key)
        self.body.value = payload
        return self.make_ready(self.body)

    cdef Ask next_ask(self):
        """Run until something is needed of the world; `None` if every strand waits, or all have ended."""
        cdef Strand strand
        cdef Ask ask
        while self.ready is not None:
            strand = self.running = self.ready
            try:
                ask = self.step(strand)
            finally:
                self.running = None
            if ask is not None and (ask.kind == ASK_WORK or ask.detach):
                strand.value = b"" if ask.detach else None
                return ask
            self.ready, strand.next_ready = strand.next_ready, None
            if ask is None:
                self._end(strand)
            elif ask.kind == ASK_GATHER:
                self._fork(strand, ask)
            else:
                ask.strand, strand.awaiting = strand, ask
                return ask
        return None

    cdef int settle(self, Ask ask, object value, object error) except -1:
        """What was asked for has happened. Its strand may have given up on it since."""
        cdef Strand strand = ask.strand
        if strand is not None:
            ask.strand = strand.awaiting = None
            strand.value, strand.error = value, error
            self.make_ready(strand)
        return 0

    cdef int answer(self, Ask ask, str outcome, bytes output) except -1:
        error = None if outcome == "completed" else CallFailed(self.handlers.names[ask.function], outcome)
        return self.settle(ask, output, error)

    cpdef Ask event(self, object subject):
        """An ask that only this script's own world understands. It takes no draw."""
        cdef Ask ask = Ask.__new__(Ask)
        ask.kind, ask.script, ask.subject = ASK_EVENT, self, subject
        return ask

    def next_key(self):
        return self._next_key()

    cdef uint64_t _next_key(self) noexcept:
        cdef Strand strand = self.body if self.running is None else self.running
        strand.draws += 1
        return derive(strand.key, strand.draws)

    cdef int make_ready(self, Strand strand) except -1:
        if self.ready is None:
            self.ready = strand
        else:
            self.last_ready.next_ready = strand
        self.last_ready = strand
        return 0

    cdef Ask step(self, Strand strand):
        """Run a strand to its next await. `None` means that it has ended, with its `value` or its `error`."""
        cdef PyObject* result
        value, error, strand.value, strand.error = strand.value, strand.error, None, None
        try:
            if error is not None:
                if strand.coroutine is None:
                    raise error
                yielded = strand.coroutine.throw(error)
            else:
                if strand.coroutine is None:
                    value = self.handlers.code[self.index](self, value)
                    if not is_coroutine(value) and not isawaitable(value):
                        strand.value = value
                        return None
                    strand.coroutine, value = _as_coroutine(value), None
                # Unlike `send`, this makes no exception to return a value.
                returned = PyIter_Send(strand.coroutine, value, &result) == PYGEN_RETURN
                yielded = <object>result
                Py_DECREF(yielded)
                if returned:
                    strand.value = yielded
                    return None
        except StopIteration as stop:
            strand.value = stop.value
            return None
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            strand.error = raised
            return None
        return yielded if type(yielded) is Ask else self.foreign(yielded)

    cdef Ask foreign(self, object yielded):
        """The handler awaits what did not come from `ctx`."""
        raise InputError(f"functions.{self.function}.handler: simulated, it may await only what ctx gives")

    cdef object adopt(self, Ask ask):
        """An iterator for an ask that is awaited by none of this script's own strands."""
        raise RuntimeError("what ctx gives must be awaited by its own handler")

    cdef Ask _ask(self, AskKind kind):
        cdef Ask ask = Ask.__new__(Ask)
        ask.kind, ask.script, ask.key = kind, self, self._next_key()
        return ask

    cdef Ask _timed(self, AskKind kind, object time):
        cdef Ask ask = self._ask(kind)
        cdef Draws draws = _draws(time, self.handlers.scales[self.index])
        ask.amount_ns = draw(&draws.sampler, ask.key)
        return ask

    cdef int _fork(self, Strand strand, Ask ask) except -1:
        cdef Strand branch
        strand.value, strand.branches = [], []
        for awaitable in ask.subject:
            branch = _new_strand(_as_coroutine(awaitable), derive(ask.key, len(strand.branches)))
            branch.parent = strand
            strand.branches.append(branch)
            self.make_ready(branch)
        strand.unfinished = len(strand.branches)
        return 0 if strand.unfinished else self.make_ready(strand)

    cdef int _end(self, Strand strand) except -1:
        cdef Strand branch, parent = strand.parent
        strand.ended, strand.coroutine = True, None
        if parent is not None:
            parent.unfinished -= 1
            if parent.unfinished:
                return 0
            for branch in parent.branches:
                parent.value.append(branch.value)
                parent.error = branch.error if parent.error is None else parent.error
            parent.branches = None
            return self.make_ready(parent)
        self.finished = True
        error, strand.error = strand.error, None
        if error is None:
            try:
                self.output = b"" if strand.value is None else _as_bytes(strand.value, "a handler's output")
            except TypeError as raised:
                error = raised
        self.failure = None if isinstance(error, CallFailed) else error
        return 0


cdef Strand _new_strand(object coroutine, uint64_t key):
    cdef Strand strand = Strand.__new__(Strand)
    strand.coroutine, strand.key, strand.draws = coroutine, key, FIRST_SALT
    return strand


cdef object _as_coroutine(object awaitable):
    if type(awaitable) is Ask:
        return awaitable.__await__()
    return awaitable if is_coroutine(awaitable) else _awaiting(awaitable)


async def _awaiting(awaitable):
    return await awaitable


@lru_cache(maxsize=4096)
def _draws(time, scale):
    return Draws(times(time), scale)


cdef bytes _as_bytes(object value, str what):
    if type(value) is bytes:
        return value
    if not isinstance(value, (bytes, bytearray, memoryview)):
        raise TypeError(f"{what} must be bytes, not {type(value).__name__}")
    return bytes(value)
