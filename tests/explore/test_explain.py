import json
from collections import Counter
from itertools import pairwise

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from scenarios import ideal

from tailtwin import explain

SLOW_BACKEND = {
    "warmup": "250ms",
    "duration": "200ms",
    "functions": {
        "front": {"steps": [{"work": "20us"}, {"parallel": ["quick", "store"]}]},
        "quick": {"steps": [{"work": "10us"}]},
        "store": {"steps": [{"wait": "200ms"}]},
    },
    "load": {"rate": 500, "mix": {"front": 1}},
    "runtime": {"cores": 1},
}
both_worlds = pytest.mark.parametrize("live", [False, True], ids=["simulated", "live"])


@both_worlds
def test_the_stages_sum_to_the_latency_and_the_slow_branch_is_named(live):
    explanation = explain(SLOW_BACKEND, live=live)
    document = json.loads(explanation.to_json())
    for band, figure in (("median", "p50"), ("tail", "max")):
        assert sum(document[band]["stages_us"].values()) == pytest.approx(document[band]["latency_us"])
        assert document[band]["latency_us"] == pytest.approx(explanation.result.latency_us[figure], rel=0.02)
    assert explanation.median.functions["store"]["wait"] == pytest.approx(200_000, rel=0.001)
    assert (explanation.bottleneck.stage, explanation.bottleneck.function) == ("wait", "store")
    assert "The bottleneck is the waits of store" in str(explanation)


@pytest.mark.parametrize(("workers", "stage"), [(1, "queue"), (100, "run_queue")])
def test_too_few_workers_are_told_from_too_few_cores(workers, stage):
    functions = {"f": {"workers": workers, "steps": [{"work": "100us"}]}}
    explanation = explain(ideal(functions, load={"rate": 9000}, runtime={"cores": 1}))
    assert explanation.bottleneck.stage == stage
    assert explanation.tail.stages_us["work"] == pytest.approx(100, rel=0.01)


def test_a_run_in_which_nothing_completes_has_nothing_to_explain(tmp_path):
    functions = {"f": {"error_rate": 1, "steps": [{"work": "1us"}]}}
    explanation = explain(ideal(functions, load={"rate": 100}), timeline=tmp_path / "trace")
    assert explanation.bottleneck is None
    assert "nothing to explain" in str(explanation)


@both_worlds
def test_the_timeline_has_cores_threads_and_the_slowest_requests(live, tmp_path):
    explain(SLOW_BACKEND, {"functions.store.steps.0.wait": "1ms"}, live=live, timeline=tmp_path / "trace")
    packets = Trace.FromString((tmp_path / "trace").read_bytes()).packet
    names = [packet.track_descriptor.name for packet in packets]
    assert {"Node 0: cores", "Node 0: threads", "critical path"} <= set(names)
    assert sum(name.startswith("Slowest") for name in names) == 10
    events = [packet for packet in packets if packet.HasField("track_event")]
    for track in {packet.track_event.track_uuid for packet in events}:
        own = [packet for packet in events if packet.track_event.track_uuid == track]
        assert all(one.timestamp <= other.timestamp for one, other in pairwise(own))
    kinds = Counter(packet.track_event.type for packet in events)
    assert kinds[TrackEvent.TYPE_SLICE_BEGIN] == kinds[TrackEvent.TYPE_SLICE_END] > 50


def test_the_command_writes_a_timeline_in_chromes_format_too(cli, tmp_path):
    done = cli("explain", "compose-post", "--set", "duration=100ms", "--timeline", "trace.json", "--json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    (track,) = [e["tid"] for e in events if e.get("args") == {"name": "critical path"} and e["pid"] == 1]
    path_us = sum(event["dur"] for event in events if event["ph"] == "X" and event["tid"] == track)
    assert path_us == pytest.approx(json.loads(done.stdout)["result"]["latency_us"]["max"])


def test_a_timeline_has_fewer_requests_if_each_makes_thousands_of_calls(tmp_path):
    functions = {"f": [{"repeat": 4000, "steps": [{"call": "g"}]}], "g": [{"work": "exp(1us)"}]}
    scenario = ideal(functions, load={"arrivals": "constant", "rate": 100}, duration="40ms")
    explain(scenario, timeline=tmp_path / "slowest.json")
    events = json.loads((tmp_path / "slowest.json").read_text())["traceEvents"]
    groups = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert sum(group.startswith("Slowest") for group in groups) == 2
