"""Real Jaeger files, which are kept beside the repository: their counts, and the fit to their latency."""

import json
from pathlib import Path

import pytest

import tailtwin

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "traces"
if not (CORPUS / "expected.json").exists():
    pytest.skip("the corpus of traces is absent", allow_module_level=True)

EXPECTED = {
    name: figures
    for name, figures in json.loads((CORPUS / "expected.json").read_text())["files"].items()
    if name.startswith("jaeger/")
}


@pytest.mark.parametrize("name", EXPECTED)
def test_counts_are_right_and_the_scenario_runs(tmp_path, name):
    imported, expected = tailtwin.import_traces(CORPUS / name, tmp_path / "app.toml"), EXPECTED[name]
    for key in ("traces", "records", "services", "rooted_traces"):
        assert imported[key] == expected[key]
    assert [imported.recorded_latency_us[key] for key in ("p50", "max")] == expected["root_us"][1:]
    result = tailtwin.simulate(tmp_path / "app.toml")
    if "dsb_" not in name:  # A fixture's few spans may lie microseconds apart, which is no real rate.
        result = tailtwin.simulate(tmp_path / "app.toml", {"load.rate": "50%"})
    assert result.requests.completed == result.requests.offered > 0
    assert not result.saturated


@pytest.mark.parametrize("name", [name for name in EXPECTED if "dsb_" in name])
def test_the_fit_is_close_to_the_recorded_latency(name):
    imported = tailtwin.import_traces(CORPUS / name)
    light = {"platform.preset": "ideal", "load.rate": 5, "duration": "2000s"}
    fitted = tailtwin.simulate(imported.scenario, set=light).latency_us
    assert fitted.p50 == pytest.approx(imported.recorded_latency_us.p50, rel=0.1)
    assert fitted.p99 == pytest.approx(imported.recorded_latency_us.p99, rel=0.2)
