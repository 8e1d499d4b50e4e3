# Whether a thread with nothing to do should spin before it sleeps. Both worlds keep one for each thread.
#
# A spinner yields its core on every turn. That pays while messages come soon and the other threads' bursts
# are short. A yield to a long burst is ruinous: the spinner is not asleep, so no message can wake it.

from libc.stdint cimport int64_t

cdef enum:
    MOST_SCORE = 16  # a short wait earns 2 and a long one costs 1, so one wait in three must be short
    SAVING_NS = 2000  # the least that a spin saves by catching a message
    ALLOWANCE_NS = 8000000  # of losses beyond the savings, for the host's own stalls
    PAUSE_OVER_LOSS = 500
    LONGEST_PAUSE_NS = 2000000000


# All zeros is a new one.
cdef struct Spinner:
    int score
    int64_t loss_ns
    int64_t paused_until_ns


cdef inline bint should_spin(Spinner* spinner, int64_t now_ns) noexcept nogil:
    return spinner.score > 0 and now_ns >= spinner.paused_until_ns


cdef inline void end_wait(Spinner* spinner, bint spun, bint was_short) noexcept nogil:
    """Told of every wait, spun or slept: whether a spin would have outlasted it."""
    spinner.score = min(spinner.score + 2, MOST_SCORE) if was_short else max(spinner.score - 1, -MOST_SCORE)
    if spun and was_short:
        spinner.loss_ns = max(0, spinner.loss_ns - SAVING_NS)


cdef inline void note_overrun(Spinner* spinner, int64_t lost_ns, int64_t now_ns) noexcept nogil:
    """One yield lost the core for longer than a whole spin."""
    cdef int64_t excess_ns = spinner.loss_ns + lost_ns - ALLOWANCE_NS
    spinner.loss_ns = ALLOWANCE_NS + min(excess_ns, 0)
    if excess_ns > 0:
        spinner.paused_until_ns = now_ns + min(PAUSE_OVER_LOSS * excess_ns, LONGEST_PAUSE_NS)
