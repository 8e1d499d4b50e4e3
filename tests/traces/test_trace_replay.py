"""Replays, and the scenarios that draw from a tape."""

import csv
import json
import sys

import numpy as np
import pytest
from jaeger_samples import UNCONTENDED, imported, replayed_rows, saved, span, steps, traced

from tailtwin import InputError, Simulation, call_graph, import_traces, replay, simulate
from tailtwin.model.reading import deploy

FAST = span("a", 0, 100, span("b", 20, 80))
SLOW = span("a", 0, 1000, span("b", 100, 900), span("c", 200, 500))


def test_each_request_has_its_own_tree_times_and_arrival(tmp_path):
    rows = replayed_rows(tmp_path, traced(tmp_path, FAST, SLOW, FAST))
    assert [(row["trace_id"], row["due_us"], row["recorded_us"], row["replayed_us"]) for row in rows] == [
        ("1", 0, 100, 100),
        ("2", 100_000, 1000, 1000),
        ("3", 200_000, 100, 100),
    ]


@pytest.mark.parametrize(("function", "latency_us"), [("b", 600), ("c", 1000), ("a", 900)])
def test_what_if_a_function_were_faster(tmp_path, function, latency_us):
    (row,) = replayed_rows(tmp_path, traced(tmp_path, SLOW), {f"functions.{function}.scale": 0.5})
    assert row["replayed_us"] == latency_us


@pytest.mark.parametrize("preset", ["tailtwin", "nightcore", "rpc", "openfaas", "pyrosome"])
def test_every_runtime_makes_the_recorded_calls(tmp_path, preset):
    result = replay(traced(tmp_path, FAST, SLOW, FAST), set={"runtime.preset": preset})
    assert {name: function.calls for name, function in result.functions.items()} == {"a": 3, "b": 3, "c": 1}
    assert result.requests.completed == 3 and result.latency_us.max >= 1000


def test_the_tail_is_drawn_beside_the_recorded_one(tmp_path):
    result = replay(traced(tmp_path, FAST, SLOW, FAST))
    assert result.recorded_percentiles_us["p50"] == 100
    assert [text.get_text() for text in next(result.plots()).figure().legends[0].texts] == [
        "recorded",
        "replayed",
    ]


def test_requests_that_ran_side_by_side_do_so_again(tmp_path):
    result = replay(traced(tmp_path, *[SLOW] * 30, every_us=100), set={"platform.preset": "ideal"})
    assert (result.latency_us.mean, result.latency_us.max) == (1000, 1000)
    assert [result.scenario["services"][name]["workers"]["min"] for name in "abc"] == [11, 9, 4]


def test_speed_brings_requests_into_each_others_way(tmp_path):
    traces = traced(tmp_path, *[span("a", 0, 100)] * 3, every_us=1000)
    rows = replayed_rows(tmp_path, traces, {"functions.a.workers": 1}, speed=20)
    assert [(row["due_us"], row["replayed_us"]) for row in rows] == [(0, 100), (50, 150), (100, 200)]


def test_a_rate_loops_the_requests_in_order(tmp_path):
    rows = replayed_rows(tmp_path, traced(tmp_path, FAST, SLOW), {"duration": "1s", "warmup": "0s"}, rate=100)
    assert [row["replayed_us"] for row in rows] == [100, 1000] * 50


def test_an_overload_is_marked(tmp_path):
    traces = traced(tmp_path, *[SLOW] * 300)
    verdicts = [replay(traces, set={"runtime.cores": 1}, speed=speed).saturated for speed in (10, 200)]
    assert verdicts == [False, True]


def test_a_scenario_gives_the_setting_and_the_traces_the_requests(tmp_path):
    scenario = {
        "functions": {"b": {"steps": [{"work": "1s"}], "scale": 2}},
        "load": {"rate": 5},
        "platform": {"preset": "ideal"},
    }
    result = replay(traced(tmp_path, FAST), scenario)
    assert (result.requests.offered, result.latency_us.max) == (1, 160)


def test_the_command_shows_both_sides_and_saves_what_runs_again(tmp_path, cli):
    trace = saved(
        tmp_path / "t.json", json.loads(traced(tmp_path, FAST).read_text().replace('"1"', '"=1+1"'))
    )
    done = cli("replay", trace, "--requests", "requests.csv", "-o", "result.json", "--otlp", "run.pb")
    assert "recorded" in done.stdout and "replayed" in done.stdout and "--cpu-share" in done.stdout
    (row,) = csv.DictReader((tmp_path / "requests.csv").read_text().splitlines())
    assert (row["trace_id"], row["recorded_us"]) == ("'=1+1", "100.0")
    assert import_traces(tmp_path / "run.pb").root_latency_us.max == float(row["replayed_us"])
    assert simulate(tmp_path / "result.json").latency_us.max == pytest.approx(float(row["replayed_us"]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"speed": 0}, "load.speed"),
        ({"speed": 2, "rate": 10}, "a speed or a rate, not both"),
        ({"rate": 0}, "above 0"),
        ({"speed": 1e-9}, "over half a year"),
        ({"set": {"functions.bb.scale": 0.5}}, "did you mean 'b'"),
        ({"set": {"load.mix.a": 1}}, "import the traces"),
        ({"requests": "absent/requests.csv"}, "no such folder"),
        ({"cpu_share": 2}, "not a share from 0 to 1"),
        ({"cpu_share": {"bb": 0.5}}, "function or service 'bb'"),
        ({"cpu_use": "1ms"}, "the traces allow from 0"),
    ],
)
def test_bad_options(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        replay(traced(tmp_path, FAST, FAST), **options)


@pytest.mark.skipif(sys.platform != "linux", reason="the live engine needs Linux")
def test_live_requests_are_the_recorded_ones(tmp_path):
    def request(wait_us):
        return span("a", 0, wait_us, span("b", 0, wait_us, span("b:db", 0, wait_us, kind="client")))

    traces = traced(tmp_path, FAST, request(30_000), SLOW, request(5000), every_us=20_000)
    result = replay(traces, live=True, requests=tmp_path / "requests.json")
    assert (result.source, result.requests.completed) == ("measured", 4)
    assert {name: function.calls for name, function in result.functions.items()} == {"a": 4, "b": 4, "c": 1}
    rows = json.loads((tmp_path / "requests.json").read_text())
    assert [row["due_us"] for row in rows] == [0, 20_000, 40_000, 60_000]
    assert all(row["replayed_us"] >= row["recorded_us"] for row in rows)


@pytest.mark.parametrize(
    ("options", "work_us"),
    [
        ({"cpu_share": "25%"}, [10, 15]),
        ({"cpu_share": {"": 1, "b": 0}}, [40, 0]),
        ({"cpu_use": "50us"}, [20, 30]),
        ({"cpu_use": 0.0005}, [20, 30]),
        ({"cpu_use": "46us", "cpu_share": {"a": 1}}, [40, 6]),
    ],
)
@pytest.mark.parametrize("steps_only", [False, True])
def test_cpu_shares_move_the_load_and_keep_the_latency(tmp_path, options, work_us, steps_only):
    scenario = imported(tmp_path, FAST, FAST, steps_only=steps_only, **options).scenario
    assert [work for _, work in call_graph(scenario).nodes(data="work_us")] == pytest.approx(work_us)
    result = simulate(scenario, UNCONTENDED)
    assert (result.latency_us.max, result.assumptions) == (100, [])
    assert result.cpu.us_per_request == pytest.approx(sum(work_us), 0.01)


def test_an_answer_that_rests_on_the_default_share_says_so(tmp_path):
    imported(tmp_path, FAST, cpu_share={"a": 0.5})
    assert "--cpu-share" in str(simulate(tmp_path / "app.toml"))
    assert simulate(tmp_path / "app.toml", {"functions.b.cpu_share": 1}).assumptions == []


def test_a_fit_draws_new_requests_and_keeps_slow_calls_together(tmp_path):
    def request(own_us, callee_us):
        return span("a", 0, own_us + callee_us, span("b", own_us, own_us + callee_us))

    fast, slow = [request(100 + at, 200 + 7 * at) for at in range(90)], [request(10**4, 10**5)] * 10
    simulation = Simulation(imported(tmp_path, *fast, *slow).scenario, UNCONTENDED, record=True)
    simulation.run()
    latencies_us = simulation.recording().latencies_ns // 1000
    assert len(set(latencies_us)) > 3 * len(fast)
    assert set(latencies_us[latencies_us > 2000]) == {110_000}
    assert np.mean(latencies_us > 2000) == pytest.approx(0.1, abs=0.02)


def test_bursts_are_kept(tmp_path):
    requests = [span("a", start, start + 10) for burst in range(20) for start in [burst * 10**6] * 30]
    result = imported(tmp_path, *requests, every_us=1)
    assert result.scenario["load"]["arrivals"] == "traced"
    queued = UNCONTENDED | {"functions.a.workers": 1}
    assert simulate(result.scenario, queued).latency_us.p90 > 200
    assert simulate(result.scenario, queued | {"load.arrivals": "poisson"}).latency_us.p90 < 11


def test_edited_steps_replace_the_recorded_calls(tmp_path):
    assert steps(imported(tmp_path, FAST), "b") == [{"work": "60us"}]
    result = simulate(tmp_path / "app.toml", UNCONTENDED | {"functions.b.steps.0.work": "5us"})
    assert result.latency_us.max == 45


def test_a_scenario_and_its_tape_move_together(tmp_path):
    (tmp_path / "old").mkdir()
    import_traces(traced(tmp_path, FAST), tmp_path / "old" / "app.toml")
    folder = (tmp_path / "old").rename(tmp_path / "new")
    assert simulate(folder / "app.toml", UNCONTENDED).latency_us.max == 100
    (folder / "app.calls.npz").unlink()
    with pytest.raises(InputError, match="keep it beside the scenario"):
        simulate(folder / "app.toml")


@pytest.mark.parametrize("name", ["steps", "first_step", "pool", "first_body", "entry", "header"])
def test_a_damaged_tape_is_refused(tmp_path, name):
    imported(tmp_path, FAST)
    arrays = dict(np.load(tmp_path / "app.calls.npz"))
    np.savez(tmp_path / "app.calls.npz", **arrays | {name: arrays[name] + 99})
    with pytest.raises(InputError, match=r"app\.calls\.npz: .*is damaged"):
        simulate(tmp_path / "app.toml")


def test_a_scenario_that_is_saved_with_its_result_still_runs_its_tape(tmp_path):
    requests = [span("a", 0, 9, span(callee, 2, 5)) for callee in "bbc"]
    simulate(imported(tmp_path, *requests).scenario, {"duration": "1ms"}).save(tmp_path / "result.json")
    assert list(deploy(tmp_path / "result.json").taped) == ["a", "b", "c"]


def test_a_replay_of_one_trace_lasts_as_long_as_it_does(tmp_path):
    result = replay(traced(tmp_path, SLOW), set=UNCONTENDED)
    assert (result.requests.completed, result.duration_s, result.throughput_rps) == (1, 0.001, 1000)
