# Whether a thread with nothing to do should spin before it sleeps. Both worlds keep one for each thread.
#
# A spinner yields its core on every turn. That pays while messages come soon and the other threads' bursts
# are short. A yield to a long burst is ruinous: the spinner is not asleep, so no message can wake it.

from libc.stdint cimport int64_t

cdef enum:
    MOST_SCORE = 16  # a short wait earns 2 and a long one costs 1, so one wait in three must be short
    FORGIVEN_AFTER_SPINS = 100  # an overrun as rare as this is the host's own stall
    FIRST_PAUSE_NS = 2000000
    LONGEST_PAUSE_NS = 1000000000


# All zeros is a new one.
cdef struct Spinner:
    int score
    int spins_to_forgiveness
    int64_t pause_ns
    int64_t paused_until_ns


cdef inline bint begin_spin(Spinner* spinner, int64_t now_ns) noexcept nogil:
    """Returns whether to spin."""
    if spinner.score <= 0 or now_ns < spinner.paused_until_ns:
        return False
    spinner.spins_to_forgiveness -= spinner.spins_to_forgiveness > 0
    return True


cdef inline void end_wait(Spinner* spinner, bint was_short) noexcept nogil:
    """Told of every wait, spun or slept: whether a spin would have outlasted it."""
    spinner.score = min(spinner.score + 2, MOST_SCORE) if was_short else max(spinner.score - 1, -MOST_SCORE)


cdef inline void note_overrun(Spinner* spinner, int64_t now_ns) noexcept nogil:
    """One yield lost the core for longer than a whole spin."""
    if spinner.spins_to_forgiveness:
        spinner.pause_ns = min(max(8 * spinner.pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS)
    else:
        spinner.pause_ns = 0
    spinner.paused_until_ns = now_ns + spinner.pause_ns
    spinner.spins_to_forgiveness = FORGIVEN_AFTER_SPINS
