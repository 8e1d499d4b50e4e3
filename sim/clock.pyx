"""The rarer halves of the calendar that `clock.pxd` describes."""

from libc.stdint cimport int64_t

from tailtwin.model.bits cimport highest_bit
from tailtwin.sim.timeline cimport IN_CALENDAR, IN_TIMELINE, UNSET, Alarm, cancel, push

cdef enum:
    MOST_PASSED = 8  # alarms in one list, before the tree is the quicker place
    SPANS_PER_GAP_BITS = 4


cdef int insert_slowly(Clock* clock, Alarm* alarm) except -1 nogil:
    cdef Alarm** link = &clock.spans[span_of(clock, alarm.time_ns)]
    cdef int _
    for _ in range(MOST_PASSED if is_near(clock, alarm.time_ns) else 0):
        if not link[0] or link[0].time_ns > alarm.time_ns:
            alarm.next, alarm.place = link[0], IN_CALENDAR
            link[0] = alarm
            return 0
        link = &link[0].next
    return _put_in_tree(clock, alarm)


cdef void clear_alarm(Clock* clock, Alarm* alarm) noexcept nogil:
    if alarm.place == IN_TIMELINE:
        cancel(clock.timeline, alarm)
        return
    cdef size_t span = span_of(clock, alarm.time_ns)
    cdef Alarm* before = clock.spans[span]
    if before == alarm:
        pop_span(clock, span)
        return
    while before.next != alarm:
        before = before.next
    before.next = alarm.next
    alarm.place = UNSET


cdef int fit_spans(Clock* clock, int64_t mean_gap_ns) except -1 nogil:
    """Keep several spans to each event, so that most lists hold one alarm or none."""
    cdef int span_bits = max(0, highest_bit(mean_gap_ns | 1) - SPANS_PER_GAP_BITS)
    if clock.span_bits <= span_bits <= clock.span_bits + 1:
        return 0
    cdef int span
    while (span := first_span(clock)) >= 0:
        _put_in_tree(clock, pop_span(clock, span))
    clock.span_bits = span_bits
    return 0


cdef inline int _put_in_tree(Clock* clock, Alarm* alarm) except -1 nogil:
    clock.unrivalled_until_ns = min(clock.unrivalled_until_ns, alarm.time_ns)
    return push(clock.timeline, alarm)
