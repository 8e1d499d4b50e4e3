from libc.stdint cimport int64_t


# All zeros is a new one.
cdef struct Mean:
    double value
    int64_t samples


cdef inline void add_sample(Mean* mean, double sample, double alpha) noexcept nogil:
    """The plain mean at first, and then one in which each new sample has the weight `alpha`."""
    mean.samples += 1
    mean.value += max(alpha, 1.0 / mean.samples) * (sample - mean.value)
