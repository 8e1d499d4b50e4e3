"""Real files, which are kept beside the repository: their counts, their replay, and the fit to them."""

import json
from pathlib import Path

import pytest
from jaeger_samples import UNCONTENDED

import tailtwin

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "traces"
if not (CORPUS / "expected.json").exists():
    pytest.skip("the corpus of traces is absent", allow_module_level=True)

EXPECTED = json.loads((CORPUS / "expected.json").read_text())["files"]
BENCHMARKS = [name for name in EXPECTED if "dsb_" in name or "nezha_" in name]


@pytest.mark.parametrize("name", EXPECTED)
def test_counts_are_right_and_the_scenario_runs(tmp_path, name):
    imported, expected = tailtwin.import_traces(CORPUS / name, tmp_path / "app.toml"), EXPECTED[name]
    for key in ("traces", "records", "services"):
        assert imported[key] == expected[key]
    if expected["traces"]:
        assert imported.rooted_traces == expected["rooted_traces"]
        roots_us = [imported.root_latency_us.p50, imported.root_latency_us.max]
        assert roots_us == pytest.approx((expected["root_us"] or [None] * 3)[1:])
    result = tailtwin.simulate(tmp_path / "app.toml")
    assert result.requests.completed == result.requests.offered > 0
    assert not result.saturated


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_replay_takes_the_recorded_time(tmp_path, name):
    tailtwin.replay(CORPUS / name, set={"platform.preset": "ideal"}, requests=tmp_path / "requests.json")
    rows = json.loads((tmp_path / "requests.json").read_text())
    assert len(rows) == EXPECTED[name]["rooted_traces"]
    assert [row["replayed_us"] for row in rows] == pytest.approx([row["recorded_us"] for row in rows], 0.01)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_fit_is_close_to_the_recorded_latency(name):
    imported = tailtwin.import_traces(CORPUS / name)
    fitted = tailtwin.simulate(imported.scenario, UNCONTENDED | {"load.rate": 5, "duration": "1000s"})
    assert fitted.latency_us.p50 == pytest.approx(imported.recorded_latency_us.p50, rel=0.1)
    assert fitted.latency_us.p99 == pytest.approx(imported.recorded_latency_us.p99, rel=0.2)


def test_faster_services_behind_the_gateway_make_train_ticket_faster():
    traces = CORPUS / "span-csv/nezha_train_ticket.csv.gz"
    functions = tailtwin.import_traces(traces).functions
    behind = [name for name, function in functions.items() if function.service != "ts-gateway-service"]
    assert 0 < len(behind) < len(functions)
    halved = tailtwin.replay(traces, set=UNCONTENDED | {f"functions.{name}.scale": 0.5 for name in behind})
    assert halved.latency_us.p50 <= 0.6 * halved.recorded_latency_us.p50
