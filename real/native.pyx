"""Runs C and C++ functions, which have Nightcore's four entry points, in a live worker. It needs no GIL.

`invoke` blocks, so each call has a stack of its own, and the thread serves others meanwhile. A function may
also invoke from threads of its own while it blocks the worker's. Those threads then read the channel
themselves: the worker's state belongs to whoever has the baton, which is let go while a library's code runs.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport bsearch, free
from libc.string cimport memcpy, memset, strcmp

from tailtwin.model.draws cimport NEVER, derive
from tailtwin.model.memory cimport enlarged
from tailtwin.model.program cimport Action
from tailtwin.real.baton cimport Baton, announce, give, let_others_by, take, take_if_spare
from tailtwin.real.buffer cimport Buffer, append, front, length, release, trim
from tailtwin.real.fibers cimport Stack, close_stack, open_stack, switch_stack
from tailtwin.real.links cimport Link, open_link
from tailtwin.real.messages cimport MAX_PAYLOAD_BYTES, Message
from tailtwin.real.workers cimport Job, Worker

import ctypes

from tailtwin.model.errors import InputError
from tailtwin.real.channels import new_signal

cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    pthread_t pthread_self()

cdef enum:
    FIRST_SALT = 64  # as for a Python handler, so that a callee draws the same whoever calls it
    MOST_IDLE_FIBERS = 64
    COMPLAINT_GAP_NS = 1000000000

ENTRY_POINTS = ("faas_init", "faas_create_func_worker", "faas_destroy_func_worker", "faas_func_call")

ctypedef int (*Invoke)(void*, const char*, const char*, size_t, const char**, size_t*) noexcept nogil
ctypedef void (*Append)(void*, const char*, size_t) noexcept nogil


cdef struct Library:
    int (*init)() noexcept nogil
    int (*create)(void* context, Invoke invoke, Append append, void** handle) noexcept nogil
    int (*destroy)(void* handle) noexcept nogil
    int (*call)(void* handle, const char* input, size_t size_bytes) noexcept nogil
    void* idle  # fibers
    int idle_count


cdef struct Name:
    const char* text
    int function


# One `invoke`. It is on the stack of whoever waits for it.
cdef struct Invocation:
    Fiber* fiber
    bint is_on_fiber  # and not on a thread of the library's own
    int function
    const char* payload  # its input, and then its output
    size_t size_bytes
    bint is_done
    bint failed


# What Nightcore calls a function worker: it runs one call at a time.
cdef struct Fiber:
    Stack stack[1]
    Fiber* next  # that is ready, or idle
    Library* library
    void* handle
    bint has_handle
    Job* job
    uint64_t draws
    Buffer input[1]
    Buffer output[1]
    void* answers  # they last as long as the job; each begins with the address of the one before
    bint callee_failed
    Invocation* invocation  # why it has stopped; NULL if it has returned
    int status


def load_library(path):
    """The addresses of its entry points."""
    try:
        library = ctypes.CDLL(path)
        return tuple(ctypes.cast(getattr(library, name), ctypes.c_void_p).value for name in ENTRY_POINTS)
    except OSError as error:
        raise InputError(str(error)) from None
    except AttributeError as error:
        raise InputError(f'{error}; in C++, declare the entry points extern "C"') from None


cdef NativeWorker _worker  # A process has one.


@cython.final
cdef class NativeWorker(Worker):
    cdef Library** library_of  # by function
    cdef Name* names  # in order
    cdef list encoded_names
    cdef size_t function_count
    cdef pthread_t thread
    cdef Stack stack[1]
    cdef Baton baton[1]
    cdef Link bell[1]
    cdef Fiber* running
    cdef Fiber* first_ready
    cdef Fiber* last_ready
    cdef int64_t complain_after_ns

    def __init__(self, libraries, *arguments):
        """`libraries` has, for each function, what `load_library` gave, or `None`."""
        global _worker
        Worker.__init__(self, *arguments)
        _worker, self.thread, self.function_count = self, pthread_self(), len(libraries)
        open_link(self.bell, new_signal())
        self.poller.add(self.bell)
        self.baton.bell_fd, self.baton.is_held = self.bell.write_fd, True
        self.encoded_names = sorted([(name.encode(), at) for at, name in enumerate(self.plan.function_names)])
        self.names = <Name*>self.arena.take(self.function_count * sizeof(Name))
        self.library_of = <Library**>self.arena.take(self.function_count * sizeof(Library*))
        opened = {None: 0}
        for index, addresses in enumerate(libraries):
            self.names[index].text, self.names[index].function = self.encoded_names[index]
            if addresses not in opened:
                opened[addresses] = <size_t>self._open(addresses, self.plan.function_names[index])
            self.library_of[index] = <Library*><size_t>opened[addresses]

    cdef Library* _open(self, tuple addresses, str function) except NULL:
        cdef Library* library = <Library*>self.arena.take(sizeof(Library))
        for position, address in enumerate(addresses):
            (<size_t*>library)[position] = address
        if status := library.init():
            raise InputError(f"functions.{function}.handler: faas_init returned {status}")
        return library

    def run(self):
        with nogil:
            while True:
                self.interrupted = False
                self.serve(NEVER)
                let_others_by(self.baton)

    cdef int take_turn(self) except -1 nogil:
        Worker.take_turn(self)
        while self.first_ready and pthread_self() == self.thread:
            self._run_next()
            self.poller.send(self.link)
        return 0

    cdef int begin_script(self, Job* job, Message* message) except -1 nogil:
        cdef Fiber* fiber = _idle_fiber(self.library_of[job.call.function])
        if not fiber:
            self.finish(job, True, NULL, 0)
            self.release(job)
            return 0
        job.script, fiber.job, fiber.draws, fiber.callee_failed = fiber, job, FIRST_SALT, False
        append(fiber.input, message.payload, message.header.size_bytes)
        self._make_ready(fiber)
        return 0

    cdef int resume_script(self, Job* job, void* waiter, Message* answer) except -1 nogil:
        cdef Invocation* invocation = <Invocation*>waiter
        cdef Fiber* fiber = invocation.fiber
        cdef void** kept
        invocation.failed = answer.header.outcome != 0 or job.reported
        if not invocation.failed:
            invocation.size_bytes = answer.header.size_bytes
            kept = <void**>enlarged(NULL, 2 * sizeof(void*) + invocation.size_bytes)
            kept[0], fiber.answers = fiber.answers, kept
            invocation.payload = <char*>memcpy(kept + 2, answer.payload, invocation.size_bytes)
        elif not job.reported:
            fiber.callee_failed = True
        if invocation.is_on_fiber:
            self._make_ready(fiber)
        else:
            self.interrupted = True
            announce(self.baton, &invocation.is_done)
        return 0

    cdef int cancel_script(self, Job* job) except -1 nogil:
        """C cannot be interrupted. It runs on, and each `invoke` fails."""
        return self.finish(job, True, NULL, 0)

    cdef void _make_ready(self, Fiber* fiber) noexcept nogil:
        if self.first_ready:
            self.last_ready.next = fiber
        else:
            self.first_ready = fiber
        self.last_ready, fiber.next = fiber, NULL

    cdef int _run_next(self) except -1 nogil:
        cdef Fiber* fiber = self.first_ready
        self.running, self.first_ready = fiber, fiber.next
        if self.marker is not None:
            self.marker.begin_run(fiber.job.call)
        give(self.baton)
        switch_stack(self.stack, fiber.stack)
        take(self.baton)
        if not fiber.invocation:
            self._end(fiber)
        elif not self._issue(fiber.invocation):
            self._make_ready(fiber)
        if self.marker is not None:
            self.marker.end_run()
        return 0

    cdef bint _issue(self, Invocation* invocation) except -1 nogil:
        """Returns false if its job is over."""
        cdef Fiber* fiber = invocation.fiber
        cdef Action action
        if not fiber.job or fiber.job.reported:
            return False
        fiber.draws += 1
        action.waiter, action.key = invocation, derive(fiber.job.call.key, fiber.draws)
        action.subject, action.detach, action.gateway = invocation.function, False, False
        self.call(fiber.job, &action, invocation.payload, invocation.size_bytes)
        return True

    cdef int _invoke_from_afar(self, Invocation* invocation) except -1 nogil:
        take(self.baton)
        invocation.is_done = not self._issue(invocation)
        self.poller.send(self.link)
        give(self.baton)
        while take_if_spare(self.baton, &invocation.is_done):
            self.interrupted = False
            self.serve(NEVER)
            give(self.baton)
        return 0

    cdef int _end(self, Fiber* fiber) except -1 nogil:
        cdef char text[64]
        cdef size_t text_bytes = 0
        cdef bint is_too_large = length(fiber.output) > MAX_PAYLOAD_BYTES
        if fiber.job.reported:
            pass
        elif not (fiber.status or is_too_large):
            self.finish(fiber.job, False, front(fiber.output), length(fiber.output))
        else:
            if not fiber.callee_failed and self.poller.now_ns >= self.complain_after_ns:
                self.complain_after_ns = self.poller.now_ns + COMPLAINT_GAP_NS
                if is_too_large:
                    text_bytes = snprintf(text, sizeof(text), "its output is over the limit of 16 MB")
                else:
                    text_bytes = snprintf(text, sizeof(text), "it returned %d", fiber.status)
            self.finish(fiber.job, True, text, text_bytes)
        self.release(fiber.job)
        _retire(fiber)
        return 0


cdef Fiber* _idle_fiber(Library* library) except? NULL nogil:
    """NULL if there is no room for another stack."""
    cdef Fiber* fiber = <Fiber*>library.idle
    if fiber:
        library.idle, library.idle_count = fiber.next, library.idle_count - 1
        return fiber
    fiber = <Fiber*>memset(enlarged(NULL, sizeof(Fiber)), 0, sizeof(Fiber))
    fiber.library = library
    if open_stack(fiber.stack, _serve_on_fiber):
        return fiber
    free(fiber)
    return NULL


cdef void _retire(Fiber* fiber) noexcept nogil:
    cdef Library* library = fiber.library
    cdef void* answer
    while fiber.answers:
        answer, fiber.answers = fiber.answers, (<void**>fiber.answers)[0]
        free(answer)
    fiber.job, fiber.input.start, fiber.output.start = NULL, fiber.input.end, fiber.output.end
    trim(fiber.input)
    trim(fiber.output)
    if library.idle_count < MOST_IDLE_FIBERS:
        fiber.next, library.idle, library.idle_count = <Fiber*>library.idle, fiber, library.idle_count + 1
        return
    if fiber.has_handle:
        library.destroy(fiber.handle)
    close_stack(fiber.stack)
    release(fiber.input)
    release(fiber.output)
    free(fiber)


cdef void _serve_on_fiber() noexcept nogil:
    cdef Fiber* fiber = _worker.running
    while True:
        if not fiber.has_handle:
            fiber.status = fiber.library.create(fiber, _invoke, _append, &fiber.handle)
            fiber.has_handle = not fiber.status
        if fiber.has_handle:
            fiber.status = fiber.library.call(fiber.handle, front(fiber.input), length(fiber.input))
        fiber.invocation = NULL
        switch_stack(fiber.stack, _worker.stack)


cdef inline Fiber* _caller(void* context) noexcept nogil:
    """A library may keep one context for all its handles, as it could when each had a process."""
    return _worker.running if pthread_self() == _worker.thread else <Fiber*>context


cdef int _compare(const void* text, const void* name) noexcept nogil:
    return strcmp(<const char*>text, (<Name*>name).text)


cdef int _invoke(
    void* context, const char* function, const char* input, size_t input_bytes,
    const char** output, size_t* output_bytes
) noexcept nogil:
    cdef Name* name = <Name*>bsearch(function, _worker.names, _worker.function_count, sizeof(Name), _compare)
    if not name or input_bytes > MAX_PAYLOAD_BYTES:
        return -1
    cdef Invocation invocation = Invocation(
        _caller(context), pthread_self() == _worker.thread, name.function, input, input_bytes, False, True
    )
    if invocation.is_on_fiber:
        invocation.fiber.invocation = &invocation
        switch_stack(invocation.fiber.stack, _worker.stack)
    else:
        _worker._invoke_from_afar(&invocation)
    if invocation.failed:
        return -1
    output[0], output_bytes[0] = invocation.payload, invocation.size_bytes
    return 0


cdef void _append(void* context, const char* part, size_t size_bytes) noexcept nogil:
    cdef Buffer* output = _caller(context).output
    if length(output) <= MAX_PAYLOAD_BYTES:
        append(output, part, min(size_bytes, <size_t>MAX_PAYLOAD_BYTES + 1))
