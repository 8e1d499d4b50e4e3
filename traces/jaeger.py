"""Reads the JSON of Jaeger's query service and UI."""

import re
from collections.abc import Iterable

import msgspec
import numpy as np

from tailtwin.model.errors import InputError
from tailtwin.model.units import US
from tailtwin.traces.spans import NO_TIME, Codes, Column, Kind, NoSpans, SpanTable, low_64_bits, plain_id

_MAX_US = 2**62 // US
_KINDS = {f'"{kind.name.lower()}"'.encode(): kind for kind in Kind}
_OTHER_FORMATS = {
    "OTLP": re.compile(r'"(resourceSpans|resource_spans|batches)"\s*:'),
    "Zipkin": re.compile(r'\A\s*\[.*"traceId"\s*:', re.DOTALL),
}
_HEAD_CHARACTERS = 4096


class _Object(msgspec.Struct, gc=False):
    """Keys that are not named are skipped, with all that the UI nests inside them."""


class _Process(_Object, rename="camel"):
    service_name: str | None = None


class _Tag(_Object):
    key: str | None = None
    value: msgspec.Raw = msgspec.Raw()


class _Reference(_Object, rename={"type": "refType", "trace_id": "traceID", "span_id": "spanID"}):
    type: str = "CHILD_OF"
    trace_id: str | None = None
    span_id: str | None = None


class _Span(_Object):
    span_id: str = msgspec.field(name="spanID")
    trace_id: str | None = msgspec.field(name="traceID", default=None)
    parent_id: str | None = msgspec.field(name="parentSpanID", default=None)
    process_id: str | None = msgspec.field(name="processID", default=None)
    operation: str | None = msgspec.field(name="operationName", default=None)
    start_us: int | float | None = msgspec.field(name="startTime", default=None)
    duration_us: int | float | None = msgspec.field(name="duration", default=None)
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    process: _Process | None = None


class _Trace(_Object, rename={"trace_id": "traceID"}):
    trace_id: str | None = None
    spans: list[_Span] | None = None
    processes: dict[str, _Process] | None = None


class _Document(_Trace):
    """A bare trace, or an answer that has its traces under `data`."""

    data: list[_Trace] | _Trace | msgspec.UnsetType | None = msgspec.UNSET


# Not strict, so that a number may come as a string.
_DECODER = msgspec.json.Decoder(_Document | list[_Trace], strict=False)


def read_jaeger(text: str) -> SpanTable:
    owned = [(trace, span) for trace in _traces_in(text) for span in trace.spans or ()]
    if not owned:
        raise _no_spans(text, "holds no Jaeger spans")
    spans = [span for _, span in owned]
    trace_ids = [plain_id(span.trace_id or trace.trace_id or "") for trace, span in owned]
    parents = list(map(_parent, spans, trace_ids))
    start_ns = _nanoseconds(span.start_us for span in spans)
    if (start_ns == NO_TIME).all():
        raise InputError("has no span with a startTime in microseconds since 1970")
    codes = Codes()
    return SpanTable(
        trace=codes.of(trace_ids),
        span_id=codes.of(plain_id(span.span_id) for span in spans),
        parent_id=codes.of(plain_id(parent_id) for parent_id, _ in parents),
        service=codes.of(_service(trace, span) for trace, span in owned),
        operation=codes.of(span.operation or "" for span in spans),
        kind=np.fromiter(map(_kind, spans), np.int64),
        follows=np.array([follows for _, follows in parents]),
        start_ns=start_ns,
        duration_ns=_nanoseconds(span.duration_us for span in spans),
        texts=list(codes),
    )


def _traces_in(text: str) -> list[_Trace]:
    if not re.match(r"\s*[\[{]", text):
        raise NoSpans("is not Jaeger JSON: it does not start with { or [" if text.strip() else "is empty")
    try:
        document = _DECODER.decode(text)
    except msgspec.ValidationError as error:
        if '"spanID"' in text:
            raise InputError(f"is not valid Jaeger JSON: {error}") from None
        raise _no_spans(text, "is not Jaeger JSON: it has no span with a spanID") from None
    except msgspec.DecodeError as error:
        cause = "its JSON is cut short" if "truncated" in str(error) else str(error)
        raise _other_format(text) or InputError(f"cannot be read: {cause}") from None
    except RecursionError:
        raise InputError("is nested too deeply") from None
    if isinstance(document, list):
        return document
    if document.data is msgspec.UNSET:
        return [document]
    return [document.data] if isinstance(document.data, _Trace) else document.data or []


def _no_spans(text: str, cause: str) -> NoSpans:
    return _other_format(text) or NoSpans(cause)


def _other_format(text: str) -> NoSpans | None:
    for name, mark in _OTHER_FORMATS.items():
        if mark.search(text[:_HEAD_CHARACTERS]):
            return NoSpans(f"looks like {name}, which is not read; only Jaeger JSON is")
    return None


def _parent(span: _Span, trace_id: str) -> tuple[str, bool]:
    """The parent's id, and whether the span only follows from it. References to other traces are links."""
    followed = ""
    for reference in span.references or ():
        other_id = reference.trace_id
        if other_id and other_id != span.trace_id and low_64_bits(other_id) != low_64_bits(trace_id):
            continue
        if reference.span_id and reference.type.upper() != "FOLLOWS_FROM":
            return reference.span_id, False
        followed = followed or reference.span_id or ""
    return followed or span.parent_id or "", bool(followed)


def _service(trace: _Trace, span: _Span) -> str:
    process = span.process or (trace.processes or {}).get(span.process_id or "")
    return (process and process.service_name) or ""


def _kind(span: _Span) -> Kind:
    for tag in span.tags or ():
        if tag.key == "span.kind":
            return _KINDS.get(bytes(tag.value).lower(), Kind.NONE)
    return Kind.NONE


def _nanoseconds(times_us: Iterable[float | None]) -> Column:
    """A time too large to hold is no time. Jaeger writes such numbers where a negative one wrapped around."""
    return np.fromiter(
        (round(time * US) if time is not None and abs(time) < _MAX_US else NO_TIME for time in times_us),
        np.int64,
    )
