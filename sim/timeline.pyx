"""The tournament tree that `timeline.pxd` describes."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from tailtwin.model.memory cimport Arena

from tailtwin.model.errors import InputError


cdef int open_timeline(Timeline* timeline, void* arena) except -1 nogil:
    timeline.arena = arena
    timeline.spent = NO_SLOT
    return _widen(timeline)


cdef int push(Timeline* timeline, Alarm* alarm) except -1 nogil:
    cdef int slot = timeline.spent
    timeline.spent = NO_SLOT
    if slot == NO_SLOT:
        if not timeline.unused_count:
            _widen(timeline)
        timeline.unused_count -= 1
        slot = timeline.unused[timeline.unused_count]
    timeline.alarms[slot] = alarm
    alarm.slot, alarm.place = slot, IN_TIMELINE
    _replay(timeline, slot, moment(alarm.time_ns, alarm.order) | <uint64_t>slot)
    return 0


cdef void cancel(Timeline* timeline, Alarm* alarm) noexcept nogil:
    _vacate(timeline, alarm.slot)
    alarm.place = UNSET


cdef Alarm* first(Timeline* timeline) noexcept nogil:
    """NULL if there is none."""
    if timeline.spent != NO_SLOT:
        _vacate(timeline, timeline.spent)
        timeline.spent = NO_SLOT
    if timeline.unused_count == timeline.capacity:
        return NULL
    return timeline.alarms[<int>(timeline.tree[1] & ((1 << SLOT_BITS) - 1))]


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


cdef inline void _vacate(Timeline* timeline, int slot) noexcept nogil:
    _replay(timeline, slot, no_moment())
    timeline.unused[timeline.unused_count] = slot
    timeline.unused_count += 1


cdef int _widen(Timeline* timeline) except -1 nogil:
    """Double the slots, all of which are in use."""
    cdef int node, slot, old = timeline.capacity, capacity = max(1, 2 * old)
    if capacity > 1 << SLOT_BITS:
        with gil:
            raise InputError(f"over {old:,} events are pending, which is the limit; lower load.max_backlog")
    tree = <Moment*>(<Arena>timeline.arena).take(2 * capacity * sizeof(Moment))
    alarms = <Alarm**>(<Arena>timeline.arena).take(capacity * sizeof(Alarm*))
    timeline.unused = <int*>(<Arena>timeline.arena).take(capacity * sizeof(int))
    if old:
        memcpy(tree + capacity, timeline.tree + old, old * sizeof(Moment))
        memcpy(alarms, timeline.alarms, old * sizeof(Alarm*))
    for slot in range(old, capacity):
        tree[capacity + slot] = no_moment()
        timeline.unused[capacity - 1 - slot] = slot
    for node in reversed(range(1, capacity)):
        tree[node] = tree[2 * node] if tree[2 * node] < tree[2 * node + 1] else tree[2 * node + 1]
    timeline.tree, timeline.alarms = tree, alarms
    timeline.capacity, timeline.unused_count = capacity, capacity - old
    return 0
