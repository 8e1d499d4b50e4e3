"""Verdicts are tested on simulated runs that stand in for live ones, which a busy machine cannot upset."""

import json
import os
import shutil

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import tailtwin
from tailtwin.cli import main
from tailtwin.model.reading import deploy
from tailtwin.validation import validating
from tailtwin.validation.extras import Extras
from tailtwin.validation.judging import judge
from tailtwin.validation.validating import conclude

two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")


def leaf(mean="100us", **tables):
    return {
        "functions": {"leaf": {"steps": [{"work": f"exp({mean})"}], "workers": 1}},
        "warmup": "20ms",
        "duration": "300ms",
        "load": {"rate": 7000},
        "runtime": {"cores": 1, "waiting": "block"},
        "platform": {"preset": "ideal"},
    } | tables


def slower(result, *factors):
    latency = result.latency_us
    return [
        replace(result, latency_us=replace(latency, p50=latency.p50 * factor, p99=latency.p99 * factor))
        for factor in factors
    ]


@pytest.mark.parametrize(
    ("factors", "verdict"),
    [
        ((1, 1.02, 0.98, 1.05, 9), "pass"),
        ((1.2, 1.2, 1.21, 1.22, 1), "fail"),
        ((0.8, 0.9, 1, 1.1, 1.2), "inconclusive"),
        ((2, 3, 4, 5, 6), "fail"),
    ],
    ids=["one stall", "steadily off", "noisy", "noisy, and off in every run"],
)
def test_a_cells_verdict(factors, verdict):
    result = tailtwin.simulate(leaf())
    assert judge({}, [result], slower(result, *factors), is_crowded=False).verdict == verdict


def test_too_few_requests_are_inconclusive():
    result = tailtwin.simulate(leaf(duration="20ms"))
    assert "longer duration" in judge({}, [result], [result] * 5, is_crowded=False).reason


def test_a_wrong_ranking_fails_cells_that_are_each_within_bounds_unless_the_machine_is_busy():
    result = tailtwin.simulate(leaf())
    cells = [
        judge({"policy": name}, slower(result, predicted), slower(result, *[found] * 5), is_crowded=False)
        for name, predicted, found in (("a", 1, 1.1), ("b", 1.1, 1))
    ]
    assert [cell.verdict for cell in cells] == ["pass", "pass"]
    validation = conclude([cells], 0, None)
    assert (validation.verdict, validation.ranking.misranked) == (
        "fail",
        [[{"policy": "b"}, {"policy": "a"}]],
    )
    assert conclude([cells], 1, None).verdict == "inconclusive"


def test_only_a_policy_that_is_no_worse_than_the_scenarios_own_is_certified(simulated_engine, tmp_path):
    file = tmp_path / "certificate.json"
    worse = tailtwin.validate(leaf(), set={"policies.ordering": "lifo"}, certificate=file)
    assert (worse.verdict, file.exists()) == ("pass", False)
    assert "ordering = lifo measured worse than ordering = oldest-request" in worse.certification

    scenario = leaf(policies={"ordering": "lifo"})
    better = tailtwin.validate(
        scenario, {"policies.ordering": "fifo", "load.rate": "50%,70%"}, certificate=file
    )
    certificate = tailtwin.load_certificate(file)
    assert certificate == better.certificate
    assert (certificate.policies["ordering"].name, certificate.replaces["ordering"].name) == ("fifo", "lifo")
    assert [evidence.load["rate"] for evidence in certificate.loads] == [5000, 7000]
    assert (better.ranking.held, better.ranking.pairs_told_apart) == (True, 2)
    assert "Certified: ordering = fifo" in str(better)
    with tailtwin.serve(scenario) as server:
        assert tailtwin.swap(server.control, ordering="fifo", certificate=file).swaps[0].cause == "certified"


def test_no_policy_is_certified_while_another_cell_fails(simulated_engine, monkeypatch, tmp_path):
    def mispredicting_lifo(settings, simulated, measured, is_crowded):
        factor = 2 if settings["policies.ordering"] == "lifo" else 1
        return judge(settings, simulated, slower(measured[0], *[factor] * 5), is_crowded)

    monkeypatch.setattr(validating, "judge", mispredicting_lifo)
    (file := tmp_path / "certificate.json").write_text("earlier")
    validation = tailtwin.validate(leaf(), {"policies.ordering": "fifo,lifo"}, certificate=file)
    assert [cell.verdict for cell in validation.cells] == ["pass", "fail", "pass"]
    assert (validation.certificate, file.read_text()) == (None, "earlier")
    assert "is an earlier file" in validation.certification


def test_a_long_steady_load_is_cut_short_unless_its_duration_is_set(simulated_engine):
    scenario = leaf(duration="60s", warmup="6s")
    validation = tailtwin.validate(scenario, {"load.rate": [10, 50, 200]})
    assert [cell.measured.duration_s for cell in validation.cells] == [60, 20, 10]
    assert "--set duration=60s runs them in full" in str(validation)
    whole = tailtwin.validate(scenario, set={"load.rate": 50, "duration": "30s"})
    assert (whole.cells[0].measured.duration_s, whole.shortened_from) == (30, None)


def test_scaling_to_the_host_is_recorded_and_shares_are_of_the_scaled_capacity(simulated_engine):
    scenario = leaf(runtime={"cores": 1024}, load={"rate": "50%"})
    del scenario["functions"]["leaf"]["workers"]
    with pytest.raises(tailtwin.InputError, match="--scale-to-host"):
        tailtwin.validate(scenario)
    cell = tailtwin.validate(scenario, scale_to_host=True).cells[0]
    assert cell.measured.rate_rps == pytest.approx(5000 * len(os.sched_getaffinity(0)), rel=0.03)


def test_a_platform_with_no_costs_fails_on_short_functions(tmp_path):
    file = tmp_path / "short.json"
    tailtwin.simulate(leaf("10us", duration="150ms")).save(file)
    outcome = CliRunner().invoke(main, ["validate", str(file), "--json"])
    validation = json.loads(outcome.stdout)
    (cell,) = validation["cells"]
    assert cell["verdict"] == "fail"
    assert cell["error"]["p50"] < -0.15
    assert outcome.exit_code == {"fail": 1, "inconclusive": 3}[validation["verdict"]]
    assert cell["simulated"]["requests"]["offered"] == cell["measured"]["requests"]["offered"]
    assert cell["stages"]["channel"]["error_us"] < 0 < cell["distance"]


def test_an_empty_platform_file_does_not_pass_for_a_calibration(tmp_path):
    (tmp_path / "host.toml").touch()
    with pytest.raises(tailtwin.InputError, match="has no costs"):
        tailtwin.validate(leaf(platform={"file": str(tmp_path / "host.toml")}))


@two_cores
def test_a_calibration_is_a_platform(tmp_path):
    calibration = tailtwin.calibrate(tmp_path / "host.toml", effort=0.01)
    platform = deploy(leaf(platform={"file": str(tmp_path / "host.toml")})).platform
    assert platform.pipe.send == calibration.platform["pipe"]["send"] != "0ns"
    assert "wake_slow, after 1ms" in str(calibration)
    assert platform.log.keys() == {"sync", "write_per_kb", "inner"}
    for language in ("go", "node"):
        assert (language in calibration.platform) == bool(shutil.which(language))


@two_cores
def test_a_language_that_does_not_work_is_left_out_of_a_calibration_with_a_warning(tmp_path, monkeypatch):
    for tool in ("go", "node"):
        (tmp_path / tool).symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    extras = Extras(["go", "node"], 0.1, tmp_path)
    extras.run_round()
    assert (extras.costs({}), len(extras.warnings)) == ({}, 2)


@pytest.mark.parametrize(("handler", "cost_us"), [("./program", 10), ("f.js", 30), ("libf.so", 0)])
def test_a_worker_pays_for_its_language_with_each_message_that_it_takes(handler, cost_us):
    functions = {"f": {"handler": handler, "steps": [{"call": "g"}]}, "g": {"steps": [{"work": "100us"}]}}
    platform = {"preset": "ideal", "go": "10us", "node": "30us"}
    load = {"arrivals": "constant", "rate": 100, "mix": {"f": 1}}
    result = tailtwin.simulate(leaf(functions=functions, platform=platform, load=load))
    assert result.latency_us.mean == pytest.approx(100 + 2 * cost_us)


def test_the_logs_costs_are_the_platforms_unless_the_scenario_gives_its_own():
    free = dict.fromkeys(("write_per_kb", "record", "request"), "0s")
    scenario = leaf(
        functions={"f": {"steps": [{"append": "0B"}]}},
        platform={"preset": "ideal", "log": free | {"sync": "1ms", "inner": "100us"}},
        load={"arrivals": "constant", "rate": 100},
        logbook={},
    )
    assert tailtwin.simulate(scenario).latency_us.p50 == pytest.approx(1300, rel=0.01)
    assert tailtwin.simulate(scenario, {"logbook.costs.inner": "0s"}).latency_us.mean == pytest.approx(1000)


def test_the_cpu_time_of_a_log_on_the_node_counts():
    costs = {"write_per_kb": "0s", "record": "0s", "request": "30us"}
    scenario = leaf(functions={"f": {"steps": [{"append": "0B"}]}}, logbook={"costs": costs})
    result = tailtwin.simulate(scenario, {"platform.preset": "ideal", "load.rate": 1000})
    assert result.cpu.us_per_request == pytest.approx(30, rel=0.02)


def test_a_log_is_validated_as_the_engine_runs_it_and_not_as_a_cluster(simulated_engine):
    embedded = leaf(functions={"f": {"steps": [{"append": "1KB"}]}}, load={"rate": 100}, logbook={})
    (cell,) = tailtwin.validate(embedded, set={"logbook.storage_nodes": 3}).cells
    assert cell.simulated.latency_us.p50 == tailtwin.simulate(embedded).latency_us.p50
