"""Reads OTLP as JSON or JSON Lines, and the shapes that Tempo and Jaeger's v3 API give it."""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from binascii import Error, a2b_base64

from tailtwin.traces.collector cimport CONSUMER, NAMED, NO_TIME, Collector, Span, blank_span, set_otlp_times
from tailtwin.traces.scanner cimport Scanner
from tailtwin.traces.texts cimport Text, id_of, says, text_at

from tailtwin.traces.spans import OWN_SCOPE

cdef bytes _OWN_SCOPE = OWN_SCOPE.encode()


def read_otlp_json(read, Collector spans):
    cdef _Reader reader = _Reader(read, spans)
    while reader.json.peek():
        reader.message()


@cython.final
cdef class _Reader:
    cdef Scanner json
    cdef Collector spans
    cdef bytes decoded  # owns the latest id that came as base64

    def __init__(self, read, Collector spans):
        self.json, self.spans = Scanner(read, "OTLP JSON"), spans

    cdef int message(self) except -1:
        cdef Scanner json = self.json
        cdef Text key
        if json.peek() == c"[":
            json.enter(c"[")
            while json.next_item():
                self.message()
            return 0
        json.enter(c"{")
        while json.next_key():
            key = json.text
            if says(key, b"resourceSpans") or says(key, b"resource_spans") or says(key, b"batches"):
                json.enter(c"[")
                while json.next_item():
                    self.resource_spans()
            elif says(key, b"trace") or says(key, b"result"):
                self.message()
            else:
                json.skip()
        return 0

    cdef int resource_spans(self) except -1:
        cdef Scanner json = self.json
        cdef Py_ssize_t first = self.spans.count, row
        cdef int service = 0
        json.enter(c"{")
        while json.next_key():
            if says(json.text, b"resource"):
                service = self.service()
            elif (
                says(json.text, b"scopeSpans")
                or says(json.text, b"scope_spans")
                or says(json.text, b"instrumentationLibrarySpans")
                or says(json.text, b"instrumentation_library_spans")
            ):
                json.enter(c"[")
                while json.next_item():
                    self.scope_spans()
            else:
                json.skip()
        for row in range(first, self.spans.count):
            self.spans.service[row] = service
        return 0

    cdef int service(self) except -1:
        cdef Scanner json = self.json
        cdef int service = 0
        json.enter(c"{")
        while json.next_key():
            if not says(json.text, b"attributes"):
                json.skip()
                continue
            json.enter(c"[")
            while json.next_item():
                if service:
                    json.skip()
                else:
                    service = self.service_in_attribute()
        return service

    cdef int service_in_attribute(self) except -1:
        cdef Scanner json = self.json
        cdef bint is_name = False
        cdef bytes value = b""
        json.enter(c"{")
        while json.next_key():
            if says(json.text, b"key"):
                json.string()
                is_name = says(json.text, b"service.name")
            elif says(json.text, b"value"):
                json.enter(c"{")
                while json.next_key():
                    if says(json.text, b"stringValue") or says(json.text, b"string_value"):
                        json.string()
                        value = json.text.start[:json.text.size]
                    else:
                        json.skip()
            else:
                json.skip()
        return self.spans.names.code(text_at(<const char*>value, len(value))) if is_name else 0

    cdef int scope_spans(self) except -1:
        cdef Scanner json = self.json
        cdef Py_ssize_t first = self.spans.count, row
        cdef bint is_ours = False
        json.enter(c"{")
        while json.next_key():
            if says(json.text, b"spans"):
                json.enter(c"[")
                while json.next_item():
                    self.span()
            elif says(json.text, b"scope"):
                is_ours = says(json.member(b"name"), _OWN_SCOPE)
            else:
                json.skip()
        if is_ours:
            for row in range(first, self.spans.count):
                self.spans.marks[row] = NAMED
        return 0

    cdef int span(self) except -1:
        cdef Scanner json = self.json
        cdef Span span = blank_span()
        cdef int64_t start_ns = NO_TIME, end_ns = NO_TIME
        cdef Text key
        json.enter(c"{")
        while json.next_key():
            key = json.text
            if says(key, b"traceId") or says(key, b"trace_id"):
                span.trace = self.spans.trace_ids.code(self.hex_id())
            elif says(key, b"spanId") or says(key, b"span_id"):
                span.span_id = id_of(self.hex_id())
            elif says(key, b"parentSpanId") or says(key, b"parent_span_id"):
                span.parent_id = id_of(self.hex_id())
            elif says(key, b"name"):
                json.string()
                span.operation = self.spans.names.code(json.text)
            elif says(key, b"kind"):
                span.kind = self.kind()
            elif says(key, b"startTimeUnixNano") or says(key, b"start_time_unix_nano"):
                start_ns = json.time_ns(1)
            elif says(key, b"endTimeUnixNano") or says(key, b"end_time_unix_nano"):
                end_ns = json.time_ns(1)
            else:
                json.skip()
        if not span.trace:
            json.refuse("a span has no traceId")
        set_otlp_times(&span, start_ns, end_ns)
        return self.spans.add(&span)

    cdef int kind(self) except -1:
        self.json.string()
        if self.json.text.size != 1:
            return self.spans.kind_of(self.json.text)
        cdef uint64_t number = id_of(self.json.text)
        return number if number <= CONSUMER else 0

    cdef Text hex_id(self) except *:
        """Ids of 8 and 16 bytes are padded in base64, and that tells them from hex."""
        self.json.string()
        cdef Text text = self.json.text
        if not text.size or text.start[text.size - 1] != c"=":
            return text
        try:
            standard = text.start[:text.size].replace(b"-", b"+").replace(b"_", b"/")
            self.decoded = a2b_base64(standard, strict_mode=True).hex().encode()
        except Error:
            self.json.refuse("an id is neither hex nor base64")
        return text_at(<const char*>self.decoded, len(self.decoded))
