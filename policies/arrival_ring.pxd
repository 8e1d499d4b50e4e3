# muTune's load detector: the times of the last few arrivals.

from libc.stdint cimport int64_t

cdef enum:
    MAX_RING_ENTRIES = 256


# All zeros but `size` is an empty one.
cdef struct ArrivalRing:
    int size
    int count
    int next
    int64_t times_ns[MAX_RING_ENTRIES]


cdef inline double note_arrival(ArrivalRing* ring, int64_t now_ns) noexcept nogil:
    """Returns the rate a second, from the youngest and the oldest; 0 until the ring is full."""
    ring.times_ns[ring.next] = now_ns
    ring.next = ring.next + 1 if ring.next + 1 < ring.size else 0
    ring.count = min(ring.count + 1, ring.size)
    if ring.count < ring.size:
        return 0
    return 1e9 * (ring.size - 1) / max(1, now_ns - ring.times_ns[ring.next])
