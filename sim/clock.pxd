# The simulated clock and its pending alarms.
#
# Alarms that are due soon go in a calendar: a ring of short sorted lists, one for each small span of time.
# Setting or taking one then costs O(1), a third of what the tree costs. What lies beyond the ring, or finds
# its list crowded, goes in the tree, so that no pattern of times costs more than O(log n).

cimport cython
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
    int used_spans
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
    cdef uint64_t neighbours = clock.occupied[span >> 6], bit = 1ULL << (span & 63)
    cdef bint fits = is_near(clock, time_ns) and not neighbours & bit
    clock.scheduled += 1
    alarm.time_ns, alarm.order = time_ns, clock.scheduled
    if cython.unlikely(not fits):
        return insert_slowly(clock, alarm)
    alarm.next, alarm.place = NULL, IN_CALENDAR
    clock.used_spans += 1
    clock.occupied[span >> 6] = neighbours | bit
    clock.spans[span] = alarm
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


cdef inline int first_span(Clock* clock) noexcept nogil:
    """That of the calendar's earliest alarm, or -1."""
    cdef size_t span = span_of(clock, clock.now_ns), word = span >> 6, passed = span & 63
    cdef uint64_t beyond = clock.occupied[(word + 1) % SPAN_WORDS]
    cdef uint64_t ahead = clock.occupied[word] >> passed | beyond << 1 << (63 - passed)
    if cython.likely(ahead != 0):
        return (span + lowest_bit(ahead)) % SPANS
    return next_bit(clock.occupied, SPAN_WORDS, span) if clock.used_spans else -1


cdef inline Alarm* pop_span(Clock* clock, size_t span) noexcept nogil:
    """Take the first of its alarms."""
    cdef Alarm* alarm = clock.spans[span]
    cdef bint is_last = alarm.next == NULL
    clock.used_spans -= is_last
    clock.occupied[span >> 6] ^= <uint64_t>is_last << (span & 63)
    clock.spans[span] = alarm.next
    alarm.place = UNSET
    return alarm
