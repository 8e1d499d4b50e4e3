"""Writes what was recorded of a run as OTLP."""

import gzip
import logging
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tailtwin.model.files import writing_whole
from tailtwin.model.recording import Recording
from tailtwin.traces.run_spans import RunSpans
from tailtwin.traces.spans import OWN_SCOPE, Column

BATCH_SPANS = 8192  # A line of JSON then stays under the 4 MB that receivers take by default.
PROTOBUF_SUFFIXES = (".pb", ".binpb", ".protobuf")
_ERROR = 2  # as the code of a status
_SPREADER = 0x9E3779B97F4A7C15  # Samplers and shards go by the low bits of a trace id.

Batch = Iterator[tuple[str, list[tuple[int, ...]]]]  # the rows of each service


def export_otlp(recording: Recording, path: str | os.PathLike[str]) -> int:
    """Write JSON, or by the name's ending JSON Lines (.jsonl) or protobuf (.pb); and gzip for a further .gz.

    The run is dated so that it has just ended. Gives the number of spans.
    """
    run = RunSpans(recording)
    origin_ns = time.time_ns() - int(run.spans["end_ns"].max(initial=0))
    run.spans["start_ns"] += origin_ns
    run.spans["end_ns"] += origin_ns
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    encoder = _Encoder(run.texts)
    batches = (
        _by_service(run.spans[at : at + BATCH_SPANS], run.texts)
        for at in range(0, len(run.spans), BATCH_SPANS)
    )
    with (
        writing_whole(path) as plain,
        gzip.GzipFile("", "wb", 1, plain) if name.endswith(".gz") else nullcontext(plain) as file,
    ):
        if suffix in PROTOBUF_SUFFIXES:  # Messages laid end to end are one message.
            file.writelines(map(encoder.protobuf, batches))
        elif suffix == ".jsonl":
            file.writelines(b'{"resourceSpans":[%b]}\n' % encoder.json(batch) for batch in batches)
        else:
            file.write(b'{"resourceSpans":[')
            file.writelines(b"," * (number > 0) + encoder.json(batch) for number, batch in enumerate(batches))
            file.write(b"]}\n")
    if recording.one_in > 1:
        logging.getLogger("tailtwin").warning(
            "%s: the run was long, so this has 1 request in %d.", path, recording.one_in
        )
    return len(run.spans)


def _by_service(spans: Column, texts: list[str]) -> Batch:
    spans = spans[np.argsort(spans["service"], kind="stable")]
    for part in np.split(spans, np.flatnonzero(np.diff(spans["service"])) + 1):
        yield texts[part["service"][0]], part.tolist()


class _Encoder:
    def __init__(self, texts: list[str]) -> None:
        self._texts = texts
        self._run_id = secrets.token_bytes(8)  # keeps two runs apart in one store

    def json(self, batch: Batch) -> bytes:
        """The items of `resourceSpans`."""
        resources = [
            {
                "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]},
                "scopeSpans": [{"scope": {"name": OWN_SCOPE}, "spans": list(map(self._json_span, rows))}],
            }
            for service, rows in batch
        ]
        return msgspec.json.encode(resources)[1:-1]

    def protobuf(self, batch: Batch) -> bytes:
        from opentelemetry.proto.trace.v1.trace_pb2 import TracesData  # JSON does without it.

        message = TracesData()
        for service, rows in batch:
            resource = message.resource_spans.add()
            resource.resource.attributes.add(key="service.name").value.string_value = service
            add = resource.scope_spans.add(scope={"name": OWN_SCOPE}).spans.add
            for request, span_id, parent, _, name, kind, start_ns, end_ns, failed in rows:
                span = add(
                    trace_id=self._trace_id(request),
                    span_id=span_id.to_bytes(8),
                    parent_span_id=parent.to_bytes(8) if parent else b"",
                    name=self._texts[name],
                    kind=kind,
                    start_time_unix_nano=start_ns,
                    end_time_unix_nano=end_ns,
                )
                if failed:
                    span.status.code = _ERROR
        return message.SerializeToString()

    def _json_span(self, row: tuple[int, ...]) -> dict[str, Any]:
        request, span_id, parent, _, name, kind, start_ns, end_ns, failed = row
        return {
            "traceId": self._trace_id(request).hex(),
            "spanId": f"{span_id:016x}",
            "parentSpanId": f"{parent:016x}" if parent else "",
            "name": self._texts[name],
            "kind": kind,
            "startTimeUnixNano": str(start_ns),
            "endTimeUnixNano": str(end_ns),
            "status": {"code": _ERROR} if failed else {},
        }

    def _trace_id(self, request: int) -> bytes:
        return self._run_id + ((request + 1) * _SPREADER % 2**64).to_bytes(8)
