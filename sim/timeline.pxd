# A priority queue of alarms, as a tournament tree: each alarm has a leaf, and each inner node holds the
# earlier of its two children. Any change replays one path with no branch to mispredict, which is where a
# binary heap spends its time.

from libc.stdint cimport int64_t, uint64_t

cdef extern from *:
    # The time, then the order of scheduling, then the alarm's slot: one comparison gives a total order.
    ctypedef unsigned long long Moment "unsigned __int128"

cdef enum:
    SLOT_BITS = 24
    NO_SLOT = -1

cdef enum Place:
    UNSET
    IN_CALENDAR
    IN_TIMELINE

ctypedef int (*Callback)(void* target) except -1 nogil

# An event. It lives inside the record that it is about.
cdef struct Alarm:
    Alarm* next
    int64_t time_ns
    uint64_t order
    Callback callback
    void* target
    Place place
    int slot

cdef struct Timeline:
    void* arena
    Moment* tree  # the root is at 1, and the leaves start at `capacity`
    Alarm** alarms  # by slot
    int* unused
    int unused_count
    int capacity
    int spent  # the slot that was last popped: the next push reuses it, which saves replaying its path


cdef int open_timeline(Timeline* timeline, void* arena) except -1 nogil
cdef int push(Timeline* timeline, Alarm* alarm) except -1 nogil
cdef void cancel(Timeline* timeline, Alarm* alarm) noexcept nogil
cdef Alarm* first(Timeline* timeline) noexcept nogil


cdef inline Moment moment(int64_t time_ns, uint64_t order) noexcept nogil:
    return (<Moment>time_ns) << 64 | order << SLOT_BITS


cdef inline Moment no_moment() noexcept nogil:
    return ~(<Moment>0) >> 1


cdef inline void pop(Timeline* timeline, Alarm* earliest) noexcept nogil:
    """Take the alarm that `first` has just returned."""
    timeline.spent = earliest.slot
    earliest.place = UNSET
