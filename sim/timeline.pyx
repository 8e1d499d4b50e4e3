"""The growth of a timeline. Its operations are inline, in the .pxd."""

from libc.string cimport memcpy

from tailtwin.model.memory cimport Arena

from tailtwin.model.errors import InputError


cdef int open_timeline(Timeline* timeline, void* arena) except -1 nogil:
    timeline.arena = arena
    timeline.spent = NO_SLOT
    return widen(timeline)


cdef int widen(Timeline* timeline) except -1 nogil:
    """Double the slots, all of which are in use."""
    cdef int node, slot, old = timeline.capacity, capacity = max(1, 2 * old)
    if capacity > 1 << SLOT_BITS:
        with gil:
            raise InputError(f"over {old:,} events are pending, which is the limit; lower load.max_backlog")
    tree = <Moment*>(<Arena>timeline.arena).take(2 * capacity * sizeof(Moment))
    events = <Event*>(<Arena>timeline.arena).take(capacity * sizeof(Event))
    timeline.unused = <int*>(<Arena>timeline.arena).take(capacity * sizeof(int))
    if old:
        memcpy(tree + capacity, timeline.tree + old, old * sizeof(Moment))
        memcpy(events, timeline.events, old * sizeof(Event))
    for slot in range(old, capacity):
        tree[capacity + slot] = no_moment()
        timeline.unused[capacity - 1 - slot] = slot
    for node in reversed(range(1, capacity)):
        tree[node] = tree[2 * node] if tree[2 * node] < tree[2 * node + 1] else tree[2 * node + 1]
    timeline.tree, timeline.events = tree, events
    timeline.capacity, timeline.unused_count = capacity, capacity - old
    return 0
