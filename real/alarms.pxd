# A binary heap of times, for a worker's waits and a closed loop's thinking. All zeros is an empty one.

from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.draws cimport NEVER
from tailtwin.model.memory cimport enlarged


cdef struct Alarm:
    int64_t due_ns
    uint64_t subject


cdef struct Alarms:
    Alarm* heap
    size_t count
    size_t capacity


cdef inline int64_t next_due_ns(Alarms* alarms) noexcept nogil:
    return alarms.heap.due_ns if alarms.count else NEVER


cdef inline int add_alarm(Alarms* alarms, int64_t due_ns, uint64_t subject) except -1 nogil:
    cdef size_t place = alarms.count
    if alarms.count == alarms.capacity:
        alarms.heap = <Alarm*>enlarged(alarms.heap, (2 * alarms.capacity + 16) * sizeof(Alarm))
        alarms.capacity = 2 * alarms.capacity + 16
    alarms.count += 1
    while place and alarms.heap[(place - 1) // 2].due_ns > due_ns:
        alarms.heap[place] = alarms.heap[(place - 1) // 2]
        place = (place - 1) // 2
    alarms.heap[place].due_ns, alarms.heap[place].subject = due_ns, subject
    return 0


cdef inline uint64_t take_alarm(Alarms* alarms) noexcept nogil:
    """The subject of the earliest."""
    cdef uint64_t subject = alarms.heap.subject
    cdef size_t place = 0, child = 1
    alarms.count -= 1
    while child < alarms.count:
        child += child + 1 < alarms.count and alarms.heap[child + 1].due_ns < alarms.heap[child].due_ns
        if alarms.heap[alarms.count].due_ns <= alarms.heap[child].due_ns:
            break
        alarms.heap[place] = alarms.heap[child]
        place, child = child, 2 * child + 1
    alarms.heap[place] = alarms.heap[alarms.count]
    return subject
