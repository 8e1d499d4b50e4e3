"""Reads OTLP's protobuf messages straight into the span table. Fields that are not named are skipped."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from tailtwin.traces.collector cimport CONSUMER, NAMED, Collector, Span, blank_span, set_otlp_times
from tailtwin.traces.texts cimport Text, says, text_at

from tailtwin.model.errors import InputError
from tailtwin.traces.spans import OWN_SCOPE

CHUNK_BYTES = 2**20

cdef bytes _OWN_SCOPE = OWN_SCOPE.encode()
cdef const char* _HEX = b"0123456789abcdef"

# A tag is a field's number times 8, plus its wire type.
cdef enum:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5
    RESOURCE_SPANS = 1 * 8 + DELIMITED
    RESOURCE = 1 * 8 + DELIMITED
    SCOPE_SPANS = 2 * 8 + DELIMITED
    OLD_SCOPE_SPANS = 1000 * 8 + DELIMITED
    ATTRIBUTE = 1 * 8 + DELIMITED
    KEY = 1 * 8 + DELIMITED
    VALUE = 2 * 8 + DELIMITED
    STRING_VALUE = 1 * 8 + DELIMITED
    SCOPE = 1 * 8 + DELIMITED
    SCOPE_NAME = 1 * 8 + DELIMITED
    SPAN = 2 * 8 + DELIMITED
    TRACE_ID = 1 * 8 + DELIMITED
    SPAN_ID = 2 * 8 + DELIMITED
    PARENT_ID = 4 * 8 + DELIMITED
    NAME = 5 * 8 + DELIMITED
    KIND = 6 * 8 + VARINT
    START = 7 * 8 + FIXED64
    END = 8 * 8 + FIXED64
    TRACE_ID_BYTES = 16


cdef struct Field:
    uint64_t tag
    uint64_t number
    Text content


def read_otlp_proto(read, Collector spans):
    """One message, of any length: each resource is taken as soon as all of it has been read."""
    cdef bytes pending = b""
    cdef Text rest
    cdef Field field
    while more := read(max(CHUNK_BYTES, len(pending))):
        pending += more
        rest = text_at(<const char*>pending, len(pending))
        while _take_field(&rest, &field):
            if field.tag == RESOURCE_SPANS:
                _read_resource_spans(field.content, spans)
        pending = rest.start[:rest.size]
    if pending:
        raise InputError("cannot be read: its OTLP protobuf is cut short")


cdef inline bint _take_varint(Text* rest, uint64_t* number) noexcept:
    number[0] = 0
    for at in range(min(rest.size, 10)):
        number[0] |= <uint64_t>(rest.start[at] & 127) << 7 * at
        if not rest.start[at] & 128:
            rest[0] = text_at(rest.start + at + 1, rest.size - at - 1)
            return True
    return False


cdef inline bint _take_field(Text* message, Field* field) except -1:
    """Take the first field off `message`, if all of it is there."""
    cdef Text rest = message[0]
    cdef uint64_t size = 0
    if not _take_varint(&rest, &field.tag):
        return False
    cdef int wire = field.tag & 7
    if wire == FIXED64 or wire == FIXED32:
        size = 8 if wire == FIXED64 else 4
    elif wire != VARINT and wire != DELIMITED or field.tag < 8:
        raise InputError("cannot be read: its OTLP protobuf is damaged")
    elif not _take_varint(&rest, &field.number if wire == VARINT else &size):
        return False
    if size > <uint64_t>rest.size:
        return False
    field.content = text_at(rest.start, size)
    message[0] = text_at(rest.start + size, rest.size - size)
    return True


cdef inline bint _next_field(Text* message, Field* field) except -1:
    """As `_take_field`, in a message that should be whole."""
    if _take_field(message, field):
        return True
    if message.size:
        raise InputError("cannot be read: its OTLP protobuf is damaged")
    return False


cdef Text _member(Text message, uint64_t tag) except *:
    cdef Field field
    while _next_field(&message, &field):
        if field.tag == tag:
            return field.content
    return message


cdef int _read_resource_spans(Text message, Collector spans) except -1:
    cdef Text resource = _member(message, RESOURCE), scope
    cdef Field field
    cdef Span shared = blank_span()
    while _next_field(&resource, &field):
        if field.tag == ATTRIBUTE and says(_member(field.content, KEY), b"service.name"):
            shared.service = spans.names.code(_member(_member(field.content, VALUE), STRING_VALUE))
    while _next_field(&message, &field):
        if field.tag == SCOPE_SPANS or field.tag == OLD_SCOPE_SPANS:
            scope = field.content
            shared.marks = NAMED if says(_member(_member(scope, SCOPE), SCOPE_NAME), _OWN_SCOPE) else 0
            while _next_field(&scope, &field):
                if field.tag == SPAN:
                    _read_span(field.content, shared, spans)
    return 0


cdef int _read_span(Text message, Span span, Collector spans) except -1:
    cdef Field field
    cdef int64_t start_ns = 0, end_ns = 0
    while _next_field(&message, &field):
        if field.tag == TRACE_ID and field.content.size <= TRACE_ID_BYTES:
            span.trace = _trace_code(field.content, spans)
        elif field.tag == SPAN_ID:
            span.span_id = _big_endian(field.content)
        elif field.tag == PARENT_ID:
            span.parent_id = _big_endian(field.content)
        elif field.tag == NAME:
            span.operation = spans.names.code(field.content)
        elif field.tag == KIND and field.number <= CONSUMER:
            span.kind = field.number
        elif field.tag == START:
            start_ns = _little_endian(field.content)
        elif field.tag == END:
            end_ns = _little_endian(field.content)
    if not span.trace:
        raise InputError("is protobuf, but not of OTLP traces: a span has no trace id")
    set_otlp_times(&span, start_ns, end_ns)
    return spans.add(&span)


cdef int _trace_code(Text raw, Collector spans) except -1:
    cdef char digits[2 * TRACE_ID_BYTES]
    for at in range(raw.size):
        digits[2 * at], digits[2 * at + 1] = _HEX[<uint8_t>raw.start[at] >> 4], _HEX[raw.start[at] & 15]
    return spans.trace_ids.code(text_at(digits, 2 * raw.size))


cdef inline uint64_t _big_endian(Text raw) noexcept:
    cdef uint64_t number = 0
    for at in range(raw.size):
        number = number << 8 | <uint8_t>raw.start[at]
    return number


cdef inline uint64_t _little_endian(Text raw) noexcept:
    cdef uint64_t number = 0
    for at in range(raw.size):
        number |= <uint64_t><uint8_t>raw.start[at] << 8 * at
    return number
