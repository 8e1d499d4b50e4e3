"""Draws from a distribution by key. numpy's ziggurats turn the key's bits into normals and exponentials."""

cimport cython
from libc.math cimport exp, floor, pow
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.draws cimport derive, fraction
from tailtwin.model.memory cimport Arena

cdef extern from "numpy/random/distributions.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void*) noexcept nogil
        double (*next_double)(void*) noexcept nogil

    double random_standard_exponential(bitgen_t*)
    double random_standard_normal(bitgen_t*)


cdef struct Bits:
    bitgen_t generator
    uint64_t key


cdef uint64_t _first_bits(void* state) noexcept nogil:
    """Nearly every draw needs no more than the key itself."""
    (<Bits*>state).generator.next_uint64 = _next_bits
    return (<Bits*>state).key


cdef uint64_t _next_bits(void* state) noexcept nogil:
    (<Bits*>state).key = derive((<Bits*>state).key, 0)
    return (<Bits*>state).key


cdef double _next_fraction(void* state) noexcept nogil:
    return fraction(_next_bits(state))


cdef inline double _by_numpy(double (*method)(bitgen_t*) noexcept nogil, uint64_t key) noexcept nogil:
    cdef Bits bits
    bits.key, bits.generator.state = key, &bits
    bits.generator.next_uint64, bits.generator.next_double = _first_bits, _next_fraction
    return method(&bits.generator)


cdef double standard_exponential(uint64_t key) noexcept nogil:
    return _by_numpy(random_standard_exponential, key)


cdef inline int _first_above(double* rising, int count, double value) noexcept nogil:
    cdef int low = 0, high = count - 1, middle
    while low < high:
        middle = (low + high) // 2
        if rising[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


cdef inline double _interpolate(double* probabilities, int count, double probability) noexcept nogil:
    cdef double* amounts = probabilities + count
    cdef int above = _first_above(probabilities, count, probability), below = above - 1
    share = (probability - probabilities[below]) / (probabilities[above] - probabilities[below])
    return amounts[below] + share * (amounts[above] - amounts[below])


cdef int64_t draw_random(Sampler* sampler, uint64_t key) noexcept nogil:
    cdef double* parameters = sampler.parameters
    cdef double amount
    if sampler.family == EXPONENTIAL:
        amount = parameters[0] * standard_exponential(key)
    elif sampler.family == LOGNORMAL:
        amount = parameters[0] * exp(parameters[1] * _by_numpy(random_standard_normal, key))
    elif sampler.family == PARETO:
        amount = parameters[0] * pow(1 - parameters[2] * fraction(key), -1 / parameters[1])
    elif sampler.family == GEOMETRIC:
        amount = floor(parameters[0] * standard_exponential(key))
    elif sampler.family == SAMPLES:
        amount = parameters[<int>(fraction(key) * sampler.count)]
    elif sampler.family == QUANTILES:
        amount = _interpolate(parameters, sampler.count // 2, fraction(key))
    else:
        return draw(&sampler.parts[_first_above(parameters, sampler.count, fraction(key))], derive(key, 0))
    return rounded(amount * sampler.scale)


cdef int fill_sampler(Sampler* sampler, Arena arena, object distribution, double scale) except -1:
    sampler.family = distribution.family
    sampler.scale = scale
    if sampler.family == CONSTANT:
        sampler.constant = rounded(distribution.mean * scale)
        return 0
    sampler.count = len(distribution.parameters)
    sampler.parameters = <double*>arena.take(sampler.count * sizeof(double))
    for index, parameter in enumerate(distribution.parameters):
        sampler.parameters[index] = parameter
    if sampler.family == MIXTURE:
        sampler.parts = <Sampler*>arena.take(sampler.count * sizeof(Sampler))
        for index, part in enumerate(distribution.parts):
            fill_sampler(&sampler.parts[index], arena, part, scale)
    return 0


@cython.final
cdef class Draws:
    """A sampler for Python code."""

    def __init__(self, distribution, double scale=1):
        self.arena = Arena()
        fill_sampler(&self.sampler, self.arena, distribution, scale)

    def at(self, uint64_t key):
        return draw(&self.sampler, key)


def subkey(uint64_t key, uint64_t salt):
    return derive(key, salt)
