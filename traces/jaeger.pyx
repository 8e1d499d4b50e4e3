"""Reads the JSON of Jaeger's query service and UI."""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.traces.collector cimport FOLLOWS, Collector, Span, blank_span
from tailtwin.traces.scanner cimport Scanner
from tailtwin.traces.texts cimport Texts, id_of, low_half, says

cdef int64_t US = 1000

cdef enum:
    MAX_REFERENCES = 64  # of a span; further ones can only be links


cdef struct Reference:
    uint64_t trace  # its low half, or 0 if it is not given
    uint64_t span_id
    bint follows


def read_jaeger(read, Collector spans):
    cdef _Reader reader = _Reader(read, spans)
    while reader.json.peek():
        reader.traces()


@cython.final
cdef class _Reader:
    cdef Scanner json
    cdef Collector spans
    cdef Texts process_ids
    cdef Reference references[MAX_REFERENCES]

    def __init__(self, read, Collector spans):
        self.json, self.spans, self.process_ids = Scanner(read, "Jaeger JSON"), spans, Texts()

    cdef int traces(self) except -1:
        """A trace, a list of them, or an answer that has either under `data`."""
        cdef Scanner json = self.json
        if json.peek() == c"[":
            json.enter(c"[")
            while json.next_item():
                self.traces()
            return 0
        cdef Collector spans = self.spans
        cdef Py_ssize_t first = spans.count, row
        cdef int trace = 0
        cdef dict services = {}
        json.enter(c"{")
        while json.next_key():
            if says(json.text, b"data"):
                self.traces()
                first = spans.count
            elif says(json.text, b"traceID"):
                json.string()
                trace = spans.trace_ids.code(json.text)
            elif says(json.text, b"spans"):
                json.enter(c"[")
                while json.next_item():
                    self.span(trace)
            elif says(json.text, b"processes"):
                json.enter(c"{")
                while json.next_key():
                    process = self.process_ids.code(json.text)
                    services[-process] = self.service()
            else:
                json.skip()
        for row in range(first, spans.count):
            spans.trace[row] = spans.trace[row] or trace
            if spans.service[row] < 0:
                spans.service[row] = services.get(spans.service[row], 0)
        return 0

    cdef int span(self, int trace) except -1:
        """Until its trace ends, the service of a span is the negated code of its process id."""
        cdef Scanner json = self.json
        cdef Span span = blank_span()
        cdef int reference_count = 0, process = 0
        cdef bint has_id = False
        span.trace = trace
        json.enter(c"{")
        while json.next_key():
            if says(json.text, b"traceID"):
                json.string()
                span.trace = self.spans.trace_ids.code(json.text) or trace
            elif says(json.text, b"spanID"):
                json.string()
                span.span_id, has_id = id_of(json.text), True
            elif says(json.text, b"parentSpanID"):
                json.string()
                span.parent_id = id_of(json.text)
            elif says(json.text, b"operationName"):
                json.string()
                span.operation = self.spans.names.code(json.text)
            elif says(json.text, b"startTime"):
                span.start_ns = json.time_ns(US)
            elif says(json.text, b"duration"):
                span.duration_ns = json.time_ns(US)
            elif says(json.text, b"processID"):
                json.string()
                process = self.process_ids.code(json.text)
            elif says(json.text, b"process"):
                span.service = self.service()
            elif says(json.text, b"references"):
                json.enter(c"[")
                while json.next_item():
                    reference_count = min(reference_count + 1, MAX_REFERENCES)
                    self.references[reference_count - 1] = self.reference()
            elif says(json.text, b"tags"):
                json.enter(c"[")
                while json.next_item():
                    if span.kind:
                        json.skip()
                    else:
                        span.kind = self.kind_in_tag()
            else:
                json.skip()
        if not has_id:
            json.refuse("a span has no spanID")
        span.service = span.service or -process
        self.choose_parent(&span, reference_count)
        return self.spans.add(&span)

    cdef void choose_parent(self, Span* span, int reference_count) noexcept:
        """The first CHILD_OF, or else the first FOLLOWS_FROM. References to other traces are links."""
        cdef uint64_t trace = low_half(self.spans.trace_ids.at(span.trace))
        cdef Reference reference
        for reference in self.references[:reference_count]:
            if not reference.span_id or (trace and reference.trace and reference.trace != trace):
                continue
            if not reference.follows:
                span.parent_id, span.marks = reference.span_id, 0
                return
            if not span.marks:
                span.parent_id, span.marks = reference.span_id, FOLLOWS

    cdef Reference reference(self) except *:
        cdef Scanner json = self.json
        cdef Reference reference = Reference(0, 0, False)
        json.enter(c"{")
        while json.next_key():
            if says(json.text, b"refType"):
                json.string()
                reference.follows = says(json.text, b"FOLLOWS_FROM") or says(json.text, b"follows_from")
            elif says(json.text, b"traceID"):
                json.string()
                reference.trace = low_half(json.text)
            elif says(json.text, b"spanID"):
                json.string()
                reference.span_id = id_of(json.text)
            else:
                json.skip()
        return reference

    cdef int kind_in_tag(self) except -1:
        cdef Scanner json = self.json
        cdef bint is_kind = False, is_other = False
        cdef int kind = 0
        json.enter(c"{")
        while json.next_key():
            if says(json.text, b"key"):
                json.string()
                is_kind = says(json.text, b"span.kind")
                is_other = not is_kind
            elif not is_other and says(json.text, b"value") and json.peek() == c'"':
                json.string()
                kind = self.spans.kind_of(json.text)
            else:
                json.skip()
        return kind if is_kind else 0

    cdef int service(self) except -1:
        return self.spans.names.code(self.json.member(b"serviceName"))
