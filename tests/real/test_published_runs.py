"""What the published runs of Nightcore need of the live engine."""

import pytest

import tailtwin


def waiting(load, **function):
    return {
        "warmup": "0s",
        "duration": "200ms",
        "functions": {"f": {"steps": [{"wait": "8ms"}], "workers": 8} | function},
        "load": load,
        "runtime": {"preset": "nightcore", "cores": 1},
        "policies": {"concurrency": "unlimited"},
    }


@pytest.mark.parametrize("preset", ["rpc", "openfaas"])
def test_a_runtime_with_no_engine_is_refused(preset):
    with pytest.raises(tailtwin.InputError, match="for the simulator alone"):
        tailtwin.measure(waiting({"rate": 100}), {"runtime.preset": preset})


def test_workers_may_share_a_thread():
    def slowest_us(step):
        workers = {"min": 4, "max": 4, "per_thread": 4}
        scenario = waiting({"arrivals": "recorded", "times": ["0ms"] * 4}, steps=[step], workers=workers)
        result = tailtwin.measure(scenario)
        assert result.requests.completed == 4
        return result.latency_us.max

    assert slowest_us({"work": "5ms"}) >= 19_800
    assert slowest_us({"wait": "5ms"}) >= 4_950


def paced(rate, **pacing):
    return waiting({"arrivals": "paced", "rate": rate, "connections": 2, "pacing": pacing})


def test_a_connection_has_one_request_out():
    result = tailtwin.measure(paced(1000))
    assert result.saturated and result.throughput_rps <= 260
    assert result.latency_us.max > 100_000


def test_a_paced_request_pays_its_lateness_and_its_transit():
    result = tailtwin.measure(paced(50, lateness="5ms", transit="7ms"))
    assert result.requests.completed == result.requests.offered == 10
    assert result.latency_us.p50 >= 19_800


def test_a_published_workload_makes_the_same_calls_in_both_worlds():
    settings = {"warmup": "0s", "duration": "200ms", "load.rate": 200, "runtime.cores": 1}
    measured, simulated = (run("hotel", settings) for run in (tailtwin.measure, tailtwin.simulate))
    assert (measured.requests, measured.calls) == (simulated.requests, simulated.calls)
