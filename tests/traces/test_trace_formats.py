"""One trace, written in every format and wrapping, gives one application."""

import json

import polars as pl
import pytest
from format_samples import CSV, FILES, HEADER, OTLP, ROWS, SPANS, TRACE_ID
from jaeger_samples import EPOCH_US, steps

from tailtwin import InputError, import_traces
from tailtwin.traces import cells, scanner
from tailtwin.traces.text_columns import codes_of
from tailtwin.traces.texts import Texts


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


@pytest.mark.parametrize("block_bytes", [7, 40, 130])
def test_a_quoted_cell_may_have_lines_that_span_blocks(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(cells, "BLOCK_BYTES", block_bytes)
    note = ',"' + 'a ""long"" line\n' * 5 + "and one more\n" * 5 + '"'
    check(read(tmp_path, "\n".join([f"{HEADER},note", *(row + note for row in ROWS)])))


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


def test_parents_that_pandas_wrote_as_floats_are_found(tmp_path):
    back, front, client = (span_id for span_id, *_ in SPANS)
    numbered = CSV.replace(f"{TRACE_ID},{front}", "t,11").replace(f"{TRACE_ID},{client}", "t,12")
    numbered = numbered.replace(f"{TRACE_ID},{back}", "t,13").replace(front, "11.0").replace(client, "12.0")
    check(read(tmp_path, numbered))


def test_dotted_ids_that_end_in_0_stay_as_they_are(tmp_path):
    back, front, client = (span_id for span_id, *_ in SPANS)
    check(read(tmp_path, CSV.replace(front, "1").replace(client, "1.0").replace(back, "1.0.0")))


@pytest.mark.parametrize(("name", "word"), [("zipkin", "SERVER"), ("csv", "server")])
def test_a_kind_that_is_no_known_word_is_counted(tmp_path, name, word):
    assert read(tmp_path, FILES[name].replace(word, "servant")).repairs == {"unknown_kind": 2}
    assert read(tmp_path, FILES[name].replace(word, "UNSPECIFIED")).repairs == {}


def test_a_stray_quotation_mark_is_named(tmp_path):
    with pytest.raises(InputError, match="stray quotation mark"):
        read(tmp_path, CSV.replace("get", 'get 5" disk'))


def test_a_column_is_read_through_its_chunks_nulls_and_spaces():
    cells = [
        "a",
        None,
        "\N{NO-BREAK SPACE} voilà\t\N{NO-BREAK SPACE}",
        " ",
        "à",
        "longer than its view \r",
    ] * 3
    column = pl.concat([pl.Series(cells[:11]), pl.Series([], dtype=str), pl.Series(cells[11:])])[2:]
    codes = codes_of(column, texts := Texts())
    assert [texts[code] for code in codes] == [(cell or "").strip() for cell in cells[2:]]
