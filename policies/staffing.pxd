# A threading model with its pools' sizes, as compiled code holds a `thread_models.Threads`.

ctypedef int Duty  # an int, so that it can be an index

cdef enum:
    RECEIVER  # reads the front socket: a network thread, or an in-line one
    WORKER
    RESPONDER
    SPARE  # parked, or lent to one call of a fan-out


cdef struct Staffing:
    bint asynchronous
    bint dispatches
    bint polls
    int threads[3]  # by duty


cdef inline int fill_staffing(Staffing* staffing, object threads) except -1:
    staffing.asynchronous, staffing.dispatches = threads.is_asynchronous, threads.dispatches
    staffing.polls = threads.polls
    staffing.threads[RECEIVER], staffing.threads[WORKER] = threads.network, threads.workers
    staffing.threads[RESPONDER] = threads.response
    return 0


cdef inline Duty runner_duty(Staffing* staffing) noexcept nogil:
    """Of the threads that begin calls."""
    return WORKER if staffing.dispatches else RECEIVER


cdef inline bint runs_alike(Staffing* one, Staffing* other) noexcept nogil:
    """Whether a thread that began a call under one has the same job under the other."""
    return one.asynchronous == other.asynchronous and one.dispatches == other.dispatches


cdef inline bint is_same(Staffing* one, Staffing* other) noexcept nogil:
    return (
        runs_alike(one, other)
        and one.polls == other.polls
        and one.threads[RECEIVER] == other.threads[RECEIVER]
        and one.threads[WORKER] == other.threads[WORKER]
        and one.threads[RESPONDER] == other.threads[RESPONDER]
    )


cdef inline str name_of(Staffing* staffing):
    cdef str model = "SA"[staffing.asynchronous] + "ID"[staffing.dispatches] + "BP"[staffing.polls]
    return model + "-".join([str(count) for count in staffing.threads[:SPARE] if count])
