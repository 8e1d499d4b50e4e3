# What the adaptive concurrency policies keep for each pool.

from libc.stdint cimport int64_t

from tailtwin.policies.mean cimport Mean


cdef struct Demand:
    Mean powered_rate[1]  # of (arrivals a nanosecond) ** exponent
    Mean running_ns[1]
    Mean unqueued_ns[1]  # the same, less the time that its callees were queued
    int64_t last_arrival_ns
    bint has_arrivals


cdef struct Window:
    double limit
    double usual_ns  # what the policy holds each window's mean against
    double smoothed_ns
    double total_ns
    int samples
    int most_running
    bint timed_out
