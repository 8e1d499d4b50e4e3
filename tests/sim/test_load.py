"""Arrival processes, rates in per cent, and overload."""

import subprocess
import sys
from collections import Counter
from statistics import fmean, variance

import pytest
from scenarios import answers, ideal

from tailtwin import InputError, Simulation, simulate

NOP = {"f": []}


def due_ns(load, **tables):
    return [answer.due_ns for answer in answers(ideal(NOP, load=load, **tables))[0]]


def counts_per_ms(load):
    counts = Counter(time_ns // 10**6 for time_ns in due_ns(load, duration="10s"))
    return [counts[ms] for ms in range(10_000)]


def test_constant_arrivals_are_evenly_spaced():
    assert due_ns({"arrivals": "constant", "rate": 4}) == [0, 250_000_000, 500_000_000, 750_000_000]


def test_poisson_counts_vary_as_their_mean_and_bursty_ones_far_more():
    poisson, bursty = counts_per_ms({"rate": 5000}), counts_per_ms({"arrivals": "bursty", "rate": 5000})
    assert [fmean(poisson), variance(poisson)] == pytest.approx([5, 5], rel=0.05)
    assert fmean(bursty) == pytest.approx(5, rel=0.1)
    assert variance(bursty) > 15


def test_a_stepped_load_follows_its_steps():
    steps = [{"rate": 2000, "duration": "500ms"}, {"rate": 20_000, "duration": "500ms"}]
    halves = Counter(time_ns // 500_000_000 for time_ns in due_ns({"arrivals": "stepped", "steps": steps}))
    assert [halves[0], halves[1]] == pytest.approx([1000, 10_000], rel=0.1)


def test_a_closed_loop_obeys_littles_law():
    load = {"arrivals": "closed", "clients": 4, "think": "300us"}
    assert simulate(ideal({"f": [{"wait": "100us"}]}, load=load)).throughput_rps == pytest.approx(
        10_000, rel=0.001
    )


def test_recorded_arrivals_come_from_a_file(tmp_path):
    (tmp_path / "times.csv").write_bytes(b"\xef\xbb\xbfArrivals\r\n\r\nTime (ms)\r\n2,5\r\n1\r\n")
    assert due_ns({"arrivals": "recorded", "file": str(tmp_path / "times.csv")}) == [1_000_000, 2_500_000]


def test_a_simpy_process_can_change_the_rate():
    simulation = Simulation(ideal(NOP, load={"rate": 10_000}))

    def stop_halfway(env):
        yield env.timeout(500_000_000)
        simulation.set_rate(0)

    simulation.env.process(stop_halfway(simulation.env))
    assert simulation.run().requests.offered == pytest.approx(5000, rel=0.05)


@pytest.mark.parametrize(
    ("function", "platform", "capacity_rps"),
    [
        ({"steps": [{"work": "exp(100us)"}]}, {}, 80_000),
        ({"steps": [{"wait": "1ms"}], "workers": 3}, {}, 3000),
        ({"steps": [{"work": "100us"}], "workers": 16}, {"worker": "25us"}, 64_000),
    ],
)
def test_a_per_cent_is_of_the_capacity_with_overheads_and_worker_limits(function, platform, capacity_rps):
    result = simulate(ideal({"f": function}, load={"rate": "70%"}, platform=platform, duration="100ms"))
    assert result.capacity_rps == pytest.approx(capacity_rps, rel=0.02)
    assert result.rate_rps == pytest.approx(0.7 * result.capacity_rps)


def test_a_per_cent_of_no_limit_is_refused():
    with pytest.raises(InputError, match="nothing limits"):
        simulate(ideal({"f": [{"wait": "1ms"}]}, load={"rate": "70%"}))


def test_the_capacity_ignores_windows_and_faults():
    scenario = ideal({"f": [{"work": "1ms"}]}, duration="10ms", runtime={"nodes": 2, "cores": 1})
    eventful = scenario | {"window": "1ms", "faults": [{"kind": "kill", "node": 1, "at": "5ms"}]}
    assert simulate(eventful).capacity_rps == simulate(scenario).capacity_rps == 2000


@pytest.mark.parametrize(("rate", "saturated"), [("90%", False), ("105%", True), ("200%", True)])
@pytest.mark.parametrize("name", ["w1", "compose-post"])
def test_a_backlog_that_keeps_growing_is_marked(name, rate, saturated):
    result = simulate(name, {"load.rate": rate, "duration": "4s", "policies.concurrency": "unlimited"})
    assert result.saturated == saturated


def seconds_and_memory_mb(settings):
    program = (
        f"import psutil, tailtwin; simulation = tailtwin.Simulation('w1', {settings!r}); "
        "print(simulation.run().duration_s, psutil.Process().memory_info().rss / 2**20)"
    )
    return [
        float(word) for word in subprocess.check_output([sys.executable, "-c", program], timeout=120).split()
    ]


def test_memory_does_not_grow_with_the_length_of_a_run():
    assert seconds_and_memory_mb({"duration": "60s"})[1] < seconds_and_memory_mb({"duration": "1s"})[1] + 2


def test_overload_is_cut_short_in_bounded_memory():
    duration_s, memory_mb = seconds_and_memory_mb({"duration": "100h", "load.rate": "200%"})
    assert duration_s < 60
    assert memory_mb < 250
