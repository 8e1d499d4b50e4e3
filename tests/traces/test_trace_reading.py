"""Files, folders and the shapes of Jaeger JSON; and the one clear message for what cannot be read."""

import gzip
import json

import pytest
from jaeger_samples import EPOCH_US, document, record, saved, span, steps

from tailtwin import import_traces
from tailtwin.model.errors import InputError
from tailtwin.traces import sources, spans

DOCUMENT = document(span("front", 0, 100, span("back", 20, 80)))
TRACE = DOCUMENT["data"][0]
TEXT = json.dumps(DOCUMENT, indent=1).encode()
FRONT = [{"work": "20us"}, {"call": "back"}, {"work": "20us"}]
OTLP = b'{"resourceSpans": [{"scopeSpans": []}]}\n'


@pytest.mark.parametrize("content", [DOCUMENT, TRACE, {"data": TRACE}, [TRACE]])
def test_every_wrapping_reads_alike(tmp_path, content):
    result = import_traces(saved(tmp_path / "t.json", content))
    assert (result.traces, result.records, result.services) == (1, 2, 2)
    assert steps(result, "front") == FRONT


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.json", b"\xef\xbb\xbf" + TEXT),
        ("crlf.JSON", TEXT.replace(b"\n", b"\r\n")),
        ("packed.JSON.GZ", gzip.compress(TEXT)),
        ("packed.json", gzip.compress(TEXT)),
        ("unpacked.json.gz", TEXT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_way_it_was_saved_changes_nothing(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert steps(import_traces(tmp_path / name), "front") == steps(import_traces(tmp_path), "front") == FRONT


def test_process_ids_belong_to_their_trace_and_unused_ones_do_not_count(tmp_path):
    def trace(trace_id, service):
        stored = {"spanID": "1", "processID": "p1", "startTime": EPOCH_US, "duration": 5, "references": None}
        processes = {"p1": {"serviceName": service}, "p2": {"serviceName": "idle"}}
        return {"traceID": trace_id, "spans": [stored], "processes": processes}

    result = import_traces(saved(tmp_path / "t.json", {"data": [trace("a", "one"), trace("b", "two")]}))
    assert (result.services, result.mix) == (2, {"one": 1, "two": 1})


@pytest.mark.parametrize(
    "link",
    [
        {"references": [], "parentSpanID": "AB"},
        {
            "references": [
                {"refType": "CHILD_OF", "traceID": "0001", "spanID": "00AB", "span": TRACE["spans"][0]}
            ]
        },
        {
            "references": [
                {"refType": "CHILD_OF", "traceID": "ff", "spanID": "7"},
                {"refType": "FOLLOWS_FROM", "traceID": "1", "spanID": "8"},
                {"refType": "CHILD_OF", "traceID": "1", "spanID": "ab"},
            ]
        },
        {"startTime": str(EPOCH_US + 20), "duration": 60.0},
    ],
)
def test_the_parent_is_found_however_it_is_named(tmp_path, link):
    spans = [record(2, "ab", "back", 20, 80) | link, record("ab", None, "front", 0, 100)]
    result = import_traces(saved(tmp_path / "t.json", {"traceID": "1", "spans": spans}))
    assert (steps(result, "front"), result.records, result.repairs) == (FRONT, 2, {})


def test_a_trace_may_be_split_over_files_with_its_id_cut_to_64_bits(tmp_path):
    low = "00000000000000c1"
    first = saved(tmp_path / "a.json", {"traceID": "f" * 16 + low, "spans": TRACE["spans"][:1]})
    second = saved(tmp_path / "b.json", {"traceID": low, "spans": TRACE["spans"][1:]})
    result = import_traces([first, second, first])
    assert (steps(result, "front"), result.records, result.repairs) == (FRONT, 2, {"shortened_trace_id": 1})


def test_strays_in_a_folder_are_counted_and_named(tmp_path):
    (tmp_path / "day").mkdir()
    saved(tmp_path / "day" / "t.json", DOCUMENT)
    strays = {"notes.txt": b"hi", "._t.json": b"\0\5\xff", "package.json": b'{"data": 1}', "otlp.json": OTLP}
    for name, content in strays.items():
        (tmp_path / name).write_bytes(content)
    result = import_traces(tmp_path)
    assert result.repairs == {"skipped_file": 4}
    assert "holds no spans" in result.skipped_files[str(tmp_path / "otlp.json")]
    assert "Skipped: ._t.json is not Jaeger, OTLP or Zipkin" in str(result)


def test_a_damaged_trace_in_a_folder_is_no_stray(tmp_path):
    saved(tmp_path / "good.json", DOCUMENT)
    (tmp_path / "bad.json").write_bytes(TEXT[:-9])
    with pytest.raises(InputError, match=r"bad\.json: cannot be read: its JSON is cut short"):
        import_traces(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (TEXT[:200], "JSON is cut short"),
        (gzip.compress(TEXT)[:-20], "packed data is cut short"),
        (gzip.compress(TEXT)[:10] + b"\xff" * 50, "packed data is damaged"),
        (TEXT.replace(b":", b"=", 1), r"line 2 .* expected a colon"),
        (TEXT.decode().encode("utf-16"), "save it as UTF-8"),
        (b"trace,span\n1,2\n", "nor a table with a header that is known"),
        (b'{"data": []}', "holds no Jaeger, OTLP or Zipkin spans"),
        (b'{"data": null, "errors": [{"code": 404}]}', "holds no Jaeger, OTLP or Zipkin spans"),
        (TEXT.replace(b'"duration": 60', b'"duration": "long"'), "the time 'long' is not a number"),
        (TEXT.replace(b'"spanID": "1",', b""), "a span has no spanID"),
        (b'{"traceID": "1", "logs": ' + b"[" * 100_000, "nested too deeply"),
        (OTLP * 2, "holds no spans"),
        (b'[{"traceId": "a", "id": "b", "binaryAnnotations": []}]', "belong to v1"),
        (b"PAR1" + bytes(100), "cannot be read as a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.json: .*{cause}"):
        import_traces(tmp_path / "bad.json", tmp_path / "app.toml")
    assert not (tmp_path / "app.toml").exists()


def test_nothing_to_read(tmp_path):
    with pytest.raises(InputError, match="at least one"):
        import_traces([])
    with pytest.raises(InputError, match=r"absent\.json: cannot be read: No such file"):
        import_traces(tmp_path / "absent.json")
    with pytest.raises(InputError, match="the folder is empty"):
        import_traces(tmp_path)
    (tmp_path / "z.json").write_bytes(OTLP)
    with pytest.raises(InputError, match=r"holds no traces; z\.json holds no spans"):
        import_traces(tmp_path)


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES_WITH_NO_SPAN", 2**20)
    monkeypatch.setattr(spans, "MAX_SPANS", 3)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b'{"traceID": "1",' + b" " * 2**23))
    with pytest.raises(InputError, match=r"bomb\.gz: goes on for over 1 MB with no span"):
        import_traces(tmp_path / "bomb.gz")
    with pytest.raises(InputError, match=r"b\.json: takes the import over the limit of 3 spans"):
        import_traces([saved(tmp_path / name, DOCUMENT) for name in ("a.json", "b.json")])


def test_an_input_is_never_overwritten(tmp_path):
    folder = tmp_path / "traces"
    folder.mkdir()
    trace = saved(folder / "t.json", DOCUMENT)
    (tmp_path / "link.toml").symlink_to(trace)
    for source, output in [(trace, trace), (folder, trace), (trace, tmp_path / "link.toml")]:
        with pytest.raises(InputError, match="is being read"):
            import_traces(source, output)
    assert json.loads(trace.read_text()) == DOCUMENT
