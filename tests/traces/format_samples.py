"""One trace, written in every format and wrapping."""

import base64
import gzip
import io
import json
import tarfile

import polars as pl
from google.protobuf.json_format import ParseDict
from jaeger_samples import EPOCH_US
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tailtwin.traces.streams import zstd

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
KINDS = {"server": 2, "client": 3}
SPANS = [  # id, parent, service, operation, kind, start and end in microseconds
    (f"{0xB7AD:016x}", f"{0xC1:016x}", "back", "find", "server", 30, 70),
    (f"{0xA1:016x}", "", "café", "get", "server", 0, 100),
    (f"{0xC1:016x}", f"{0xA1:016x}", "café", "ask", "client", 20, 80),
]
HEADER = "trace_id,span_id,parent_id,service,operation,kind,start_us,duration_us"
ROWS = [
    f"{TRACE_ID},{','.join(texts)},{EPOCH_US + start},{end - start}" for *texts, start, end in SPANS
]  # fmt: skip
CSV = "\n".join([HEADER, *ROWS, ""])


def as_base64(hex_id):
    return base64.b64encode(bytes.fromhex(hex_id)).decode()


def otlp(spans=SPANS, write_id=str, write_kind=KINDS.get):
    return {
        "resourceSpans": [
            {
                "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]},
                "scopeSpans": [
                    {
                        "spans": [
                            {
                                "traceId": write_id(TRACE_ID),
                                "spanId": write_id(span_id),
                                "parentSpanId": write_id(parent),
                                "name": name,
                                "kind": write_kind(kind),
                                "startTimeUnixNano": str(1000 * (EPOCH_US + start)),
                                "endTimeUnixNano": 1000 * (EPOCH_US + end),
                                "attributes": [{"key": "name", "value": {"stringValue": 'a "b" \\'}}],
                                "links": [{"traceId": write_id(TRACE_ID), "spanId": write_id(SPANS[0][0])}],
                            }
                        ]
                    }
                ],
            }
            for span_id, parent, service, name, kind, start, end in spans
        ]
    }


def protobuf(spans=SPANS):
    return ParseDict(otlp(spans, as_base64), TracesData()).SerializeToString()


def zipkin():
    return [
        {
            "traceId": TRACE_ID,
            "id": span_id,
            "parentId": parent or None,
            "name": name,
            "kind": kind.upper(),
            "timestamp": EPOCH_US + start,
            "duration": end - start,
            "localEndpoint": {"serviceName": service},
            "remoteEndpoint": {"serviceName": "other"},
        }
        for span_id, parent, service, name, kind, start, end in SPANS
    ]


def prefixed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def parquet():
    table = pl.read_csv(CSV.encode(), schema_overrides={"span_id": pl.String, "parent_id": pl.String})
    table = table.with_columns(
        pl.col("span_id", "parent_id").str.decode("hex"),
        pl.col("start_us").cast(pl.Datetime("us")),
        pl.col("duration_us").cast(pl.Duration("us")),
    )
    table.write_parquet(content := io.BytesIO())
    return content.getvalue()


def archive(*contents):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for number, content in enumerate(contents):
            member = tarfile.TarInfo(f"part{number}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


OTLP = json.dumps(otlp())
LINES = [json.dumps(otlp([span])).encode() for span in SPANS]
FILES = {
    "otlp": OTLP,
    "otlp lines": b"\n".join(LINES),
    "otlp in base64": json.dumps(otlp(SPANS, as_base64, lambda kind: f"SPAN_KIND_{kind.upper()}")),
    "otlp in capitals": json.dumps(otlp(SPANS, str.upper)),
    "otlp in snake case": OTLP.replace("Spans", "_spans").replace("eId", "e_id").replace("gValue", "g_value"),
    "tempo": OTLP.replace("resourceSpans", "batches").replace("scopeSpans", "instrumentationLibrarySpans"),
    "tempo by id": json.dumps({"trace": otlp()}),
    "jaeger v3": json.dumps({"result": otlp()}),
    "protobuf": protobuf(),
    "protobuf messages": prefixed(protobuf([span]) for span in SPANS),
    "protobuf messages in zstd": prefixed(zstd.compress(protobuf([span])) for span in SPANS),
    "json messages in zstd": prefixed(map(zstd.compress, LINES)),
    "zstd": zstd.compress(OTLP.encode()),
    "archive": archive(LINES[0], gzip.compress(protobuf(SPANS[1:]))),
    "zipkin": json.dumps(zipkin()),
    "zipkin by trace": json.dumps([zipkin()]),
    "zipkin with spaces": json.dumps(zipkin()).replace('"CLIENT"', '" CLIENT "'),
    "csv": CSV,
    "tsv": CSV.replace(",", "\t"),
    "csv in quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CSV.splitlines()),
    "csv of two files": "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "spreadsheet": "\ufeffSpans of Monday;;\r\n\r\n"
    + "\r\n;;;;;;;\r\n\r\n".join([HEADER.upper().replace("_", " "), *ROWS, ""]).replace(",", ";"),
    "parquet": parquet(),
}
