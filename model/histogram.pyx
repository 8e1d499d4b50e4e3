"""Latency percentiles in constant memory, within 1%."""

from libc.math cimport ceil
from libc.stdint cimport int64_t

from tailtwin.model.result import PERCENTILES, Latency


cdef double _percentile_ns(Histogram* histogram, double probability) noexcept:
    """The value of the sample of that rank, taking a bucket's samples as evenly spread."""
    cdef double rank = max(1.0, ceil(probability * histogram.count - 1e-9))
    cdef int64_t bucket = bucket_of(histogram.least_ns)
    while rank > histogram.buckets[bucket]:
        rank -= histogram.buckets[bucket]
        bucket += 1
    cdef int64_t shift = max(0, (bucket >> PRECISION_BITS) - 1)
    cdef int64_t low_ns = (bucket - (shift << PRECISION_BITS)) << shift
    cdef int64_t high_ns = min(low_ns + (<int64_t>1 << shift) - 1, histogram.greatest_ns)
    low_ns = max(low_ns, histogram.least_ns)
    return low_ns + (high_ns - low_ns) * (rank - 0.5) / histogram.buckets[bucket]


cdef void absorb(Histogram* histogram, Histogram* other) noexcept:
    cdef int bucket
    for bucket in range(bucket_of(other.least_ns), bucket_of(other.greatest_ns) + 1):
        histogram.buckets[bucket] += other.buckets[bucket]
    histogram.least_ns = min(histogram.least_ns, other.least_ns) if histogram.count else other.least_ns
    histogram.greatest_ns = max(histogram.greatest_ns, other.greatest_ns)
    histogram.total_ns += other.total_ns
    histogram.count += other.count


cdef object summarize(Histogram* histogram):
    if not histogram or not histogram.count:
        return Latency()
    percentiles_ns = [_percentile_ns(histogram, probability) for probability in (0.5, 0.9, 0.99, 0.999)]
    figures_ns = [histogram.total_ns / histogram.count, *percentiles_ns, histogram.greatest_ns]
    return Latency(*[round(figure_ns) / 1000 for figure_ns in figures_ns])


def percentiles_us(bytes content):
    """Of the bytes of a histogram, of which an empty one may have none."""
    cdef Histogram* histogram = <Histogram*><char*>content
    if not content or not histogram.count:
        return dict.fromkeys(PERCENTILES)
    return {name: round(_percentile_ns(histogram, share)) / 1000 for name, share in PERCENTILES.items()}
