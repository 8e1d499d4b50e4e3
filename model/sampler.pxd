cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.memory cimport Arena


# As `distributions.Family`, which says what the parameters are.
cdef enum Family:
    CONSTANT
    EXPONENTIAL
    LOGNORMAL
    PARETO
    GEOMETRIC
    SAMPLES
    QUANTILES
    MIXTURE


cdef struct Sampler:
    Family family
    int count  # of the parameters
    int64_t constant
    double scale
    double* parameters
    Sampler* parts


cdef int fill_sampler(Sampler* sampler, Arena arena, object distribution, double scale) except -1
cdef int64_t draw_random(Sampler* sampler, uint64_t key) noexcept nogil
cdef double standard_exponential(uint64_t key) noexcept nogil


cdef inline int64_t draw(Sampler* sampler, uint64_t key) noexcept nogil:
    return sampler.constant if sampler.family == CONSTANT else draw_random(sampler, key)


cdef inline int64_t rounded(double amount) noexcept nogil:
    """At most 2**55: over a year, and far enough below NEVER that sums of draws cannot overflow."""
    return <int64_t>(min(amount, 36028797018963968.0) + 0.5)


cdef inline bint is_zero(Sampler* sampler) noexcept nogil:
    return sampler.family == CONSTANT and sampler.constant == 0


@cython.final
cdef class Draws:
    cdef Arena arena
    cdef Sampler sampler
