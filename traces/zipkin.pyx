"""Reads Zipkin's v2 JSON: a list of spans, or a list of such lists."""

from libc.stdint cimport int64_t

from tailtwin.traces.collector cimport Collector, Span, blank_span
from tailtwin.traces.scanner cimport Scanner
from tailtwin.traces.texts cimport id_of, says

cdef int64_t US = 1000


def read_zipkin(read, Collector spans):
    cdef Scanner json = Scanner(read, "Zipkin v2 JSON")
    while json.peek():
        _read_spans(json, spans)


cdef int _read_spans(Scanner json, Collector spans) except -1:
    if json.peek() == c"[":
        json.enter(c"[")
        while json.next_item():
            _read_spans(json, spans)
        return 0
    cdef Span span = blank_span()
    cdef bint has_id = False
    json.enter(c"{")
    while json.next_key():
        if says(json.text, b"traceId"):
            json.string()
            span.trace = spans.trace_ids.code(json.text)
        elif says(json.text, b"id"):
            json.string()
            span.span_id, has_id = id_of(json.text), True
        elif says(json.text, b"parentId"):
            json.string()
            span.parent_id = id_of(json.text)
        elif says(json.text, b"name"):
            json.string()
            span.operation = spans.names.code(json.text)
        elif says(json.text, b"kind"):
            json.string()
            span.kind = spans.kind_of(json.text)
        elif says(json.text, b"timestamp"):
            span.start_ns = json.time_ns(US)
        elif says(json.text, b"duration"):
            span.duration_ns = json.time_ns(US)
        elif says(json.text, b"localEndpoint"):
            span.service = spans.names.code(json.member(b"serviceName"))
        elif says(json.text, b"binaryAnnotations"):
            json.refuse("binaryAnnotations belong to v1; export it from /api/v2")
        else:
            json.skip()
    if not (span.trace and has_id):
        json.refuse("a span has no traceId or no id")
    return spans.add(&span)
