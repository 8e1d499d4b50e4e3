# What the adaptive concurrency policies keep for each pool.

from libc.stdint cimport int64_t


cdef struct MovingAverage:
    double value
    int64_t samples


cdef struct Demand:
    MovingAverage powered_rate[1]  # of (arrivals a nanosecond) ** exponent
    MovingAverage running_ns[1]
    MovingAverage unqueued_ns[1]  # the same, less the time that its callees were queued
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
