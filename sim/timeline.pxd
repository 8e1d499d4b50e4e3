# A priority queue of timed events, as a tournament tree: each event has a leaf, and each inner node holds
# the earlier of its two children. Any change replays one path with no branch to mispredict, which is where
# a binary heap spends its time.

from libc.stdint cimport int64_t, uint64_t

cdef extern from *:
    # The time, then the order of scheduling, then the event's slot: one comparison gives a total order.
    ctypedef unsigned long long Moment "unsigned __int128"

cdef enum:
    SLOT_BITS = 24
    NO_SLOT = -1

ctypedef int (*Callback)(void* target) except -1 nogil


cdef struct Event:
    Callback callback
    void* target


cdef struct Timeline:
    void* arena
    Moment* tree  # the root is at 1, and the leaves start at `capacity`
    Event* events  # by slot
    int* unused
    int unused_count
    int capacity
    int spent  # the slot that was last popped: the next push reuses it, which saves replaying its path
    uint64_t scheduled


cdef int open_timeline(Timeline* timeline, void* arena) except -1 nogil
cdef int widen(Timeline* timeline) except -1 nogil


cdef inline Moment moment(int64_t time_ns, uint64_t order) noexcept nogil:
    return (<Moment>time_ns) << 64 | order << SLOT_BITS


cdef inline int64_t time_of(Moment when) noexcept nogil:
    return <int64_t>(when >> 64)


cdef inline Moment no_moment() noexcept nogil:
    return ~(<Moment>0) >> 1


cdef inline void _replay(Timeline* timeline, int slot, Moment winner) noexcept nogil:
    cdef Moment* tree = timeline.tree
    cdef size_t node = timeline.capacity + slot
    cdef Moment rival
    tree[node] = winner
    while node > 1:
        rival = tree[node ^ 1]
        winner = rival if rival < winner else winner
        node >>= 1
        tree[node] = winner


cdef inline void move(Timeline* timeline, int slot, int64_t time_ns) noexcept nogil:
    timeline.scheduled += 1
    _replay(timeline, slot, moment(time_ns, timeline.scheduled) | <uint64_t>slot)


cdef inline int push(Timeline* timeline, int64_t time_ns, Callback callback, void* target) except -1 nogil:
    """Returns the event's slot, by which it can be moved or cancelled until it is popped."""
    cdef int slot = timeline.spent
    timeline.spent = NO_SLOT
    if slot == NO_SLOT:
        if not timeline.unused_count:
            widen(timeline)
        timeline.unused_count -= 1
        slot = timeline.unused[timeline.unused_count]
    timeline.events[slot].callback = callback
    timeline.events[slot].target = target
    move(timeline, slot, time_ns)
    return slot


cdef inline void cancel(Timeline* timeline, int slot) noexcept nogil:
    _replay(timeline, slot, no_moment())
    timeline.unused[timeline.unused_count] = slot
    timeline.unused_count += 1


cdef inline Moment first(Timeline* timeline) noexcept nogil:
    if timeline.spent != NO_SLOT:
        cancel(timeline, timeline.spent)
        timeline.spent = NO_SLOT
    return timeline.tree[1]


cdef inline Event pop(Timeline* timeline, Moment earliest) noexcept nogil:
    """Take the event that `first` has just returned."""
    timeline.spent = <int>(earliest & ((1 << SLOT_BITS) - 1))
    return timeline.events[timeline.spent]
