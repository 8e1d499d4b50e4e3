"""Latency, requests in flight and CPU, window by window."""

import pytest
from scenarios import arriving, ideal

from tailtwin import InputError, compare, load_result, simulate

SERVER = {"f": {"steps": [{"work": "1ms"}], "workers": 1}}


def stepped(*steps, **keys):
    stages = [{"rate": rate, "duration": duration} for rate, duration in steps]
    return {"arrivals": "stepped", "steps": stages, **keys}


def test_a_latency_goes_to_the_window_in_which_its_request_was_due():
    series = simulate(ideal(SERVER, load=arriving(1500, 1500), duration="6ms", window="2ms")).over_time
    assert series.start_s == [0, 0.002, 0.004]
    assert series.max_us == [2000, None, None]
    assert (series.offered_rps, series.throughput_rps) == ([1000, 0, 0], [0, 1000, 0])
    assert (series.in_flight, series.busy_cores) == ([0.5, 1, 0], [0.25, 0.75, 0])


def test_what_the_warm_up_leaves_in_flight_counts_as_such_but_has_no_latency():
    scenario = ideal(SERVER, load=arriving(1500), warmup="2ms", duration="1ms", window="1ms")
    series = simulate(scenario).over_time
    assert (series.in_flight, series.p99_us) == ([0.5], [None])


def test_the_windows_add_up_to_the_run_and_obey_littles_law():
    result = simulate(ideal(SERVER, load={"rate": 700}, duration="61s"))
    series = result.over_time
    assert series.duration_s == [2] * 30 + [1]
    offered = sum(rate * length for rate, length in zip(series.offered_rps, series.duration_s, strict=True))
    held_s = sum(count * length for count, length in zip(series.in_flight, series.duration_s, strict=True))
    assert offered == result.requests.offered
    assert held_s == pytest.approx(offered * result.latency_us.mean / 1e6, rel=1e-3)
    assert max(series.max_us) == result.latency_us.max


def test_each_step_of_a_load_has_its_own_latency():
    load = stepped((100, "3s"), (2000, "50ms"), (100, "3s"), even=True)
    result = simulate(ideal(SERVER, load=load, duration="6.05s"))
    calm, crowd, after = result.load_steps
    assert [step.offered_rps for step in result.load_steps] == pytest.approx([100, 2000, 100], rel=0.02)
    assert calm.latency_us.max == 1000
    assert crowd.latency_us.max == pytest.approx(50_000, rel=0.03)
    assert after.latency_us.p50 == pytest.approx(1000, rel=0.01)
    assert after.latency_us.p99 > 10_000
    assert "3.05s" in str(result)


def test_a_run_that_is_cut_short_has_windows_only_until_then():
    result = simulate(ideal(SERVER, load={"rate": 1e5, "max_backlog": 1000}, warmup="1s"))
    assert sum(result.over_time.duration_s) == pytest.approx(result.duration_s)
    assert result.over_time.in_flight[-1] == pytest.approx(1000, rel=0.01)


def test_replications_are_averaged_and_a_saved_result_keeps_its_series(tmp_path):
    scenario = ideal(SERVER, load=stepped((100, "500ms"), (500, "500ms")))
    row = compare(scenario, replications=2, jobs=1).best
    runs = [simulate(scenario, {"seed": seed}) for seed in (1, 2)]
    assert row.over_time.in_flight[-1] == pytest.approx(sum(run.over_time.in_flight[-1] for run in runs) / 2)
    assert len(row.load_steps) == 2
    runs[0].save(tmp_path / "run.json")
    assert load_result(tmp_path / "run.json").over_time == runs[0].over_time


@pytest.mark.parametrize("window", ["0s", "1us"])
def test_too_many_windows_are_refused(window):
    with pytest.raises(InputError, match=r"window: .* 1,000 windows"):
        simulate(ideal(SERVER, window=window))
