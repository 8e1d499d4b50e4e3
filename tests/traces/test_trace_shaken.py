"""Whatever is done to a trace, it is refused in one message or gives a scenario that runs."""

import io
import json
from contextlib import suppress

import pytest
from format_samples import CSV, FILES, as_base64, otlp, zipkin
from hypothesis import given
from hypothesis import strategies as st
from jaeger_samples import document, saved, span
from shaking import ODD_NUMBERS, ODD_TEXTS, altered, damaged, examples

from tailtwin import InputError, import_traces, simulate
from tailtwin.traces import scanner
from tailtwin.traces.collector import Collector
from tailtwin.traces.jaeger import read_jaeger
from tailtwin.traces.otlp_json import read_otlp_json
from tailtwin.traces.otlp_proto import read_otlp_proto
from tailtwin.traces.zipkin import read_zipkin

JAEGER = document(span("a:x", 0, 90, span("a", 5, 50, span("b", 9, 40), kind="client"), span("c", 9, 99)))
JAEGER["data"][0]["spans"][0] |= {"process": None, "processID": "p1"}
JAEGER["data"][0]["processes"] = {"p1": {"serviceName": "a", "tags": []}}
DOCUMENTS = {"jaeger": JAEGER, "otlp": otlp(), "otlp in base64": otlp(write_id=as_base64), "zipkin": zipkin()}
TABLES = {
    "spans": CSV,
    "dated spans": "trace,span,parent,service,start,end\nt,1,,a,2024-01-01T00:00:00Z,2024-01-01T00:00:01.5Z",
    "edges": "traceId,traceTime,startTime,parentId,childId,parentMS,childMS,parentDuration,childDuration\n"
    "t,1000,1010,a,b,front,left,100,30\nt,1000,1050,b,c,left,right,30,5",
    "alibaba 2021": ",traceid,timestamp,rpcid,um,rpctype,dm,interface,rt\n"
    "0,t,100,0.1,(?),http,A,,10\n1,t,102,0.1.1,A,rpc,(?),,6\n2,t,102,0.1.1,(?),rpc,B,,-4",
    "alibaba 2022": "timestamp,traceid,service,rpc_id,rpctype,um,interface,dm,rt\n"
    "0,T,S,0,http,USER,,A,10.0\n0,T,S,0.1,mq,A,,B,4.0\n4,T,S,0.10,db,A,,C,0.0",
    "azure 2021": "app,func,end_timestamp,duration\na,f,5.0,4.0\nb,f,3.5,0.5",
    "azure counts": "HashOwner,HashApp,HashFunction,Trigger,540,541\no,a,f,http,3,0\no,a,g,timer,1,1",
    "azure durations": "HashOwner,HashApp,HashFunction,Average,Count\no,a,f,100.0,90\no,a,g,7,1",
}
SAMPLES = {
    name: content.encode() if isinstance(content, str) else content
    for name, content in (FILES | TABLES | {"jaeger": json.dumps(JAEGER)}).items()
}
READERS = {"jaeger": read_jaeger, "otlp": read_otlp_json, "protobuf": read_otlp_proto, "zipkin": read_zipkin}
BRIEF = {"warmup": "0s", "duration": "5ms", "load.rate": 1000}


def check_refused_or_runs(folder, content):
    (folder / "traces").write_bytes(content)
    try:
        imported = import_traces(folder / "traces", folder / "app.toml")
    except InputError:
        assert not (folder / "app.toml").exists()
    else:
        assert sum(imported.mix.values()) > 0
        once = {"load": {"arrivals": "recorded", "times": ["0s"], "mix": imported.mix}}
        result = simulate(
            folder / "app.toml", once | {"warmup": "0s", "duration": "1ms", "platform.preset": "ideal"}
        )
        assert result.requests.completed == 1


@examples(60)
@given(st.sampled_from(list(SAMPLES.values())).flatmap(damaged))
def test_damaged_bytes(tmp_path_factory, content):
    check_refused_or_runs(tmp_path_factory.mktemp("damaged"), content)


@examples(25)
@given(st.sampled_from(list(DOCUMENTS.values())).flatmap(altered))
def test_odd_values_in_a_document(tmp_path_factory, content):
    check_refused_or_runs(tmp_path_factory.mktemp("odd"), json.dumps(content).encode())


@examples(30)
@given(st.sampled_from(list(TABLES.values())), st.randoms(use_true_random=True))
def test_odd_cells_in_a_table(tmp_path_factory, table, random):
    header, *rows = [line.split(",") for line in table.splitlines()]
    for _ in range(random.randint(1, 3)):
        column = random.randrange(len(header))
        others = [row[column] for row in rows]
        random.choice(rows)[column] = str(random.choice(random.choice([ODD_NUMBERS, ODD_TEXTS, others])))
    content = "\n".join(map(",".join, [header, *rows]))
    check_refused_or_runs(tmp_path_factory.mktemp("odd"), content.encode())


@pytest.fixture(scope="module")
def taped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taped")
    import_traces(saved(folder / "traces.json", JAEGER), folder / "app.toml")
    return folder, (folder / "app.calls.npz").read_bytes(), simulate(folder / "app.toml", BRIEF).latency_us


@examples(50)
@given(st.data())
def test_a_damaged_tape_is_refused_or_runs_as_before(tmp_path_factory, taped, data):
    folder, content, latency = taped
    (tape := tmp_path_factory.mktemp("tape") / "app.calls.npz").write_bytes(data.draw(damaged(content)))
    with suppress(InputError):
        assert simulate(folder / "app.toml", BRIEF | {"tape": str(tape)}).latency_us == latency


@pytest.mark.parametrize("name", READERS)
@examples(100)
@given(st.data(), st.integers(1, 40))
def test_a_compiled_reader_does_not_care_where_its_blocks_end(name, data, block_bytes):
    content = data.draw(damaged(SAMPLES[name]))

    def spans_read():
        try:
            READERS[name](io.BytesIO(content).read, spans := Collector())
        except InputError:
            return None
        return spans.count

    whole = spans_read()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanner, "CHUNK_BYTES", block_bytes)
        assert spans_read() == whole
