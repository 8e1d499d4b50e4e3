"""What goes out: a run's spans as OTLP, call graphs, and generated applications."""

import gzip
import json
import re
import sys
from xml.etree import ElementTree

import networkx as nx
import pytest
import tomli_w
from jaeger_samples import UNCONTENDED, replayed_rows
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import tailtwin
from tailtwin.traces.graph_views import as_table

APPLICATION = {
    "duration": "100ms",
    "warmup": "0s",
    "load": {"rate": 500},
    "runtime": {"cores": 2},
    "functions": {
        "front": {
            "steps": [
                {"work": "10us"},
                {"parallel": [[{"wait": "5us"}, {"call": "put"}], "get user"]},
                {"call": "log", "detach": True},
                {"work": "20us"},
            ]
        },
        "get user": {"service": "users", "steps": [{"work": "30us"}, {"wait": "100us"}]},
        "put": {"service": "users", "steps": [{"work": "40us"}]},
        "log": {"steps": [{"work": "200us"}]},
    },
}


def export(path, settings):
    simulation = tailtwin.Simulation(APPLICATION, settings, record=True)
    result = simulation.run()
    return result, tailtwin.export_otlp(simulation.recording(), path)


@pytest.mark.parametrize("name", ["run.json", "run.jsonl", "run.pb", "run.jsonl.gz"])
def test_an_export_imports_back_to_the_same_application(tmp_path, name):
    result, count = export(tmp_path / name, UNCONTENDED)
    imported = tailtwin.import_traces(tmp_path / name)
    assert (imported.traces, imported.records, imported.repairs) == (result.requests.completed, count, {})
    for function, table in APPLICATION["functions"].items():
        assert imported.scenario["functions"][function] == table | {"cpu_share": 1}


def test_an_export_keeps_the_latency_of_a_run_with_queues_and_overheads(tmp_path):
    result, _ = export(tmp_path / "run.pb", {"load.rate": "80%"})
    latencies_us = [row["replayed_us"] for row in replayed_rows(tmp_path, tmp_path / "run.pb")]
    assert sum(latencies_us) / len(latencies_us) == pytest.approx(result.latency_us.mean, 1e-4)


@pytest.mark.parametrize(
    "command",
    [
        "simulate",
        pytest.param("measure", marks=pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")),
    ],
)
def test_both_worlds_export_the_application_that_ran(tmp_path, cli, command):
    (tmp_path / "app.toml").write_text(tomli_w.dumps(APPLICATION))
    result = json.loads(
        cli(command, "app.toml", "--set", "runtime.cores=1", "--otlp", "run.jsonl", "--json").stdout
    )
    imported = tailtwin.import_traces(tmp_path / "run.jsonl")
    assert (imported.mix, imported.repairs) == ({"front": result["requests"]["completed"]}, {})
    assert imported.recorded_latency_us.mean == pytest.approx(result["latency_us"]["mean"], 0.01)
    before, after = tailtwin.call_graph(APPLICATION), tailtwin.call_graph(imported.scenario)
    assert nx.to_dict_of_dicts(after) == nx.to_dict_of_dicts(before)
    assert dict(after.nodes(data="service")) == dict(before.nodes(data="service"))


def test_an_export_is_a_request_to_a_collector_with_failures_marked(tmp_path):
    result, count = export(tmp_path / "run.pb.gz", {"functions.put.error_rate": 0.5})
    request = ExportTraceServiceRequest.FromString(gzip.decompress((tmp_path / "run.pb.gz").read_bytes()))
    spans = [span for resource in request.resource_spans for span in resource.scope_spans[0].spans]
    assert len({span.span_id for span in spans}) == count
    assert {(len(span.trace_id), len(span.span_id)) for span in spans} == {(16, 8)}
    assert all(0 < span.start_time_unix_nano <= span.end_time_unix_nano for span in spans)
    failed_roots = [span for span in spans if not span.parent_span_id and span.status.code == 2]
    assert len(failed_roots) == result.requests.failed > 0


def test_the_call_graph_has_the_means():
    graph = tailtwin.call_graph(APPLICATION, {"functions.front.steps.2.chance": 0.25})
    assert dict(graph["front"]) == {"get user": {"calls": 1}, "put": {"calls": 1}, "log": {"calls": 0.25}}
    assert graph.nodes["log"] == {
        "service": "log",
        "calls_per_request": 0.25,
        "work_us": 200,
        "is_entry": False,
    }


def test_every_column_of_a_graphs_table_has_a_heading():
    headings = as_table(tailtwin.call_graph("w2")).splitlines()[2]
    assert re.split(r"\s{2,}", headings.strip()) == ["function", "calls a request", "work a call", "callees"]


def test_names_stay_text_in_a_graphs_files(tmp_path):
    name = '<script>"&\\'
    graph = tailtwin.call_graph({"functions": {name: {"steps": [{"call": "b\a"}]}, "b\a": {"steps": []}}})
    for suffix in ("svg", "graphml", "json", "dot"):
        tailtwin.save_graph(graph, tmp_path / f"graph.{suffix}")
    assert name in ElementTree.parse(tmp_path / "graph.svg").getroot().itertext()
    assert list(nx.read_graphml(tmp_path / "graph.graphml").edges) == [(name, "b?")]
    assert json.loads((tmp_path / "graph.json").read_text())["edges"][0]["source"] == name
    assert r'label="<script>\"&amp;\\"' in (tmp_path / "graph.dot").read_text()
    with pytest.raises(tailtwin.InputError, match="ending"):
        tailtwin.save_graph(graph, tmp_path / "graph.png")


@pytest.mark.parametrize("services", [2, 7, 2000])
def test_a_generated_application_runs_and_reaches_every_service(tmp_path, services):
    scenario = tailtwin.generate(services, output=tmp_path / "app.toml")
    graph = tailtwin.call_graph(tmp_path / "app.toml")
    assert len(graph) == services and all(calls for _, calls in graph.nodes(data="calls_per_request"))
    requests = tailtwin.simulate(scenario, {"load.rate": 1000, "duration": "100ms"}).requests
    assert requests.completed == requests.offered > 0


def test_a_generated_application_follows_its_seed_and_has_hot_spots():
    scenario = tailtwin.generate(1000, seed=3)
    assert scenario == tailtwin.generate(1000, seed=3) != tailtwin.generate(1000, seed=4)
    callers = sorted(count for _, count in tailtwin.call_graph(scenario).in_degree)
    assert callers[500] <= 2 and callers[-1] >= 30
