# The simulated clock and its pending alarms.
#
# Alarms that are due soon go in a calendar: a ring of short sorted lists, one for each small span of time.
# Setting or taking one then costs O(1), a third of what the tree costs. What lies beyond the ring, or finds
# its list crowded, goes in the tree, so that no pattern of times costs more than O(log n).

from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.bits cimport lowest_bit, next_bit
from tailtwin.model.draws cimport NEVER
from tailtwin.sim.timeline cimport IN_CALENDAR, UNSET, Alarm, Callback, Timeline

cdef enum:
    SPANS = 4096
    SPAN_WORDS = 64  # of a bit for each

cdef struct Clock:
    int64_t now_ns
    uint64_t scheduled  # how many events have been, SimPy's too
    int64_t unrivalled_until_ns  # neither the tree nor SimPy has an event before this
    int span_bits  # a span is 2 ** span_bits nanoseconds
    Timeline timeline[1]
    uint64_t occupied[SPAN_WORDS]
    Alarm* spans[SPANS]


cdef int insert_slowly(Clock* clock, Alarm* alarm) except -1 nogil
cdef void clear_alarm(Clock* clock, Alarm* alarm) noexcept nogil
cdef int fit_spans(Clock* clock, int64_t mean_gap_ns) except -1 nogil


cdef inline size_t span_of(Clock* clock, int64_t time_ns) noexcept nogil:
    return (time_ns >> clock.span_bits) & (SPANS - 1)


cdef inline bint is_near(Clock* clock, int64_t time_ns) noexcept nogil:
    return (time_ns - clock.now_ns) >> clock.span_bits < SPANS - 1


cdef inline int arm(Clock* clock, Alarm* alarm, int64_t time_ns) except -1 nogil:
    """Set an alarm that is not set."""
    cdef size_t span = span_of(clock, time_ns)
    clock.scheduled += 1
    alarm.time_ns, alarm.order = time_ns, clock.scheduled
    if clock.spans[span] or not is_near(clock, time_ns):
        return insert_slowly(clock, alarm)
    alarm.next, alarm.place = NULL, IN_CALENDAR
    clock.spans[span] = alarm
    clock.occupied[span >> 6] |= 1ULL << (span & 63)
    return 0


cdef inline int call_at(
    Clock* clock, Alarm* alarm, int64_t time_ns, Callback callback, void* target
) except -1 nogil:
    alarm.callback, alarm.target = callback, target
    return arm(clock, alarm, time_ns)


cdef inline int set_alarm(Clock* clock, Alarm* alarm, int64_t time_ns) except -1 nogil:
    """Set, move or (with NEVER) clear an alarm."""
    if alarm.place != UNSET:
        clear_alarm(clock, alarm)
    return arm(clock, alarm, time_ns) if time_ns < NEVER else 0


cdef inline Alarm* first_near(Clock* clock) noexcept nogil:
    """The calendar's earliest alarm, or NULL."""
    cdef size_t span = span_of(clock, clock.now_ns)
    cdef uint64_t ahead = clock.occupied[span >> 6] >> (span & 63)
    if ahead:
        return clock.spans[span + lowest_bit(ahead)]
    cdef int found = next_bit(clock.occupied, SPAN_WORDS, span)
    return clock.spans[found] if found >= 0 else NULL


cdef inline void pop_near(Clock* clock, Alarm* alarm) noexcept nogil:
    """Take an alarm that is the first of its span."""
    cdef size_t span = span_of(clock, alarm.time_ns)
    clock.spans[span] = alarm.next
    clock.occupied[span >> 6] ^= <uint64_t>(alarm.next == NULL) << (span & 63)
    alarm.place = UNSET
