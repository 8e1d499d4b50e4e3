# Real work, for a `work` step.

from libc.stdint cimport int64_t

from tailtwin.real.linux cimport monotonic_ns

cdef enum:
    LOST_CORE_NS = 1500  # a turn of the loop takes some 30 ns; one this long was interrupted


cdef inline void burn(int64_t amount_ns) noexcept nogil:
    """Use that much CPU time. The thread's CPU clock would cost a microsecond a read, and cut its slices."""
    cdef int64_t before_ns, now_ns = monotonic_ns()
    while amount_ns > 0:
        before_ns, now_ns = now_ns, monotonic_ns()
        amount_ns -= min(now_ns - before_ns, LOST_CORE_NS)
