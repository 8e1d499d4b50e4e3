cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.bits cimport highest_bit

# Each doubling is cut into 128 buckets, so a bucket is at most 0.8% wide.
cdef enum:
    PRECISION_BITS = 7
    BUCKETS = 7296


# All zeros is an empty one.
cdef struct Histogram:
    int64_t count
    int64_t least_ns
    int64_t greatest_ns
    double total_ns
    int64_t buckets[BUCKETS]


ctypedef Histogram** Histograms


cdef inline int64_t bucket_of(int64_t time_ns) noexcept nogil:
    cdef int shift = highest_bit(time_ns | 1 << PRECISION_BITS) - PRECISION_BITS
    return (shift << PRECISION_BITS) + (time_ns >> shift)


cdef inline void record(Histogram* histogram, int64_t time_ns) noexcept nogil:
    if cython.unlikely(time_ns < histogram.least_ns or not histogram.count):
        histogram.least_ns = time_ns
    histogram.greatest_ns = max(histogram.greatest_ns, time_ns)
    histogram.total_ns += time_ns
    histogram.count += 1
    histogram.buckets[bucket_of(time_ns)] += 1


cdef void absorb(Histogram* histogram, Histogram* other) noexcept
cdef object summarize(Histogram* histogram)
