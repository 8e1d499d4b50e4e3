"""One trace, written in every format and wrapping, gives one application."""

import base64
import gzip
import io
import json
import tarfile

import polars as pl
import pytest
from google.protobuf.json_format import ParseDict
from jaeger_samples import EPOCH_US, steps
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tailtwin import InputError, import_traces
from tailtwin.traces import cells, scanner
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
    "csv": CSV,
    "tsv": CSV.replace(",", "\t"),
    "csv in quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CSV.splitlines()),
    "csv of two files": "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "spreadsheet": "\ufeffSpans of Monday;;\r\n\r\n"
    + "\r\n;;;;;;;\r\n\r\n".join([HEADER.upper().replace("_", " "), *ROWS, ""]).replace(",", ";"),
    "parquet": parquet(),
}


def read(folder, content, **options):
    (folder / "traces").write_bytes(content.encode() if isinstance(content, str) else content)
    return import_traces(folder / "traces", **options)


def check(result):
    assert (result.traces, result.records, result.services, result.repairs) == (1, 3, 2, {})
    hop = [{"wait": "20us"}, {"call": "back_find"}]
    assert steps(result, "café_get") == [{"work": "20us"}, *hop, {"work": "20us"}]
    assert steps(result, "back_find") == [{"work": "40us"}]


@pytest.mark.parametrize("name", FILES)
def test_every_format_reads_alike(tmp_path, name):
    check(read(tmp_path, FILES[name]))


@pytest.mark.parametrize("name", ["otlp", "otlp in base64", "zipkin", "csv in quotes", "spreadsheet"])
def test_where_the_input_is_cut_into_blocks_changes_nothing(tmp_path, monkeypatch, name):
    monkeypatch.setattr(scanner, "CHUNK_BYTES", 3)
    monkeypatch.setattr(cells, "BLOCK_BYTES", 150)
    check(read(tmp_path, FILES[name]))


def test_standard_input(cli):
    done = cli("import", "-", "--json", input=OTLP)
    assert json.loads(done.stdout)["formats"] == {"otlp-json": 3}


@pytest.mark.parametrize("name", ["otlp", "protobuf", "protobuf messages", "zstd", "parquet"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"traces: .*(cut short|cannot be read)"):
        read(tmp_path, FILES[name][:-5])


def test_other_headers_are_named_by_the_user(tmp_path):
    content = CSV.replace(HEADER, "request,hop,above,component,operation,kind,began,took")
    with pytest.raises(InputError, match="--column trace="):
        read(tmp_path, content)
    columns = {"trace": "request", "span": "hop", "parent": "above", "service": "component", "start": "began"}
    with pytest.raises(InputError, match="no column for the duration"):
        read(tmp_path, content, columns=columns)
    with pytest.raises(InputError, match=r"--column duration: .*'tok'"):
        read(tmp_path, content, columns=columns | {"duration": "tok"})
    check(read(tmp_path, content, columns=columns | {"duration": "took:us"}))
    check(read(tmp_path, content, columns=columns | {"duration": "took"}, time_unit="us"))


def test_nezha_names_pods_and_roots(tmp_path):
    result = read(
        tmp_path,
        "TraceID,SpanID,ParentID,PodName,OperationName,StartTimeUnixNano,EndTimeUnixNano,Duration\n"
        "1e5,01,root,web-ui-579b9bff58-t2dbm,get,1700000000000000001,1700000000000001502,1\n",
    )
    assert (result.mix, result.root_latency_us.max, result.repairs) == ({"web-ui_get": 1}, 1.501, {})


@pytest.mark.parametrize(("root", "above_root"), [(0, ""), (0, -1), (0, 0), (1, 0)])
def test_an_id_of_0_is_a_span_or_no_parent(tmp_path, root, above_root):
    result = read(tmp_path, f"{HEADER}\nt,{root},{above_root},a,,,0,9\nt,2,{root},b,,,0,9")
    assert (steps(result, "a"), result.repairs) == ([{"call": "b"}], {})


def test_rcaeval_is_in_microseconds(tmp_path):
    header = "time,traceID,spanID,serviceName,methodName,operationName,startTimeMillis,startTime,duration"
    row = f"12:00,t,s,web,m,get,{EPOCH_US // 1000},{EPOCH_US},250"
    result = read(tmp_path, f"{header},statusCode,parentSpanID\n{row},0,")
    assert steps(result, "web_get") == [{"work": "250us"}]


def test_a_table_of_edges_has_its_root_as_a_parent_only(tmp_path):
    result = read(
        tmp_path,
        "traceId,traceTime,startTime,parentId,childId,parentMS,childMS,parentDuration,childDuration\n"
        "t,1000,1010,a,b,front,left,100,30\nt,1000,1050,a,c,front,right,100,50\n",
    )
    assert (result.records, result.services, result.repairs) == (2, 3, {})
    assert steps(result, "front") == [{"work": "10us"}, {"call": "left"}, {"work": "10us"}, {"call": "right"}]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",40\n", ",soon\n", "line 2: duration_us 'soon' is not a plain number"),
        (str(EPOCH_US + 20), "1.7E+15", "line 4: .* has lost digits to a spreadsheet"),
        (",get,", ",get,all,", "line 3: .* lies beyond the last column"),
        (f"\n{TRACE_ID},{SPANS[2][0]}", "\n,1", "line 4: .* every span needs a trace id"),
        (",60\n", ",60\nTotal,,,,,,,200", "line 5: .* every span needs an id"),
        ("kind", "Service", "several columns named"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, CSV.replace(old, new))
