"""Faults from the scenario. Requests come every millisecond, go round the nodes, and take 10.5 ms."""

import sys
from itertools import pairwise

import pytest

import tailtwin


def scenario(*faults, nodes=3, **runtime):
    return {
        "duration": "1s",
        "warmup": "0s",
        "functions": {
            "front": {"steps": [{"wait": "5ms"}, {"call": "back"}]},
            "back": {"steps": [{"wait": "5.5ms"}]},
        },
        "load": {"arrivals": "constant", "rate": 1000},
        "runtime": {"nodes": nodes, "cores": 1, "node_timeout": "90ms"} | runtime,
        "platform": {"preset": "ideal"},
        "policies": {"balancer": "round-robin"},
        "faults": list(faults),
    }


def story(*faults, **runtime):
    """The result, and when in milliseconds each node was sent a call."""
    sent_ms = {0: [], 1: [], 2: []}

    class Watched(tailtwin.policies.RoundRobin):
        def pick(self, call, nodes, now_ns):
            sent_ms[(node := super().pick(call, nodes, now_ns)).index].append(now_ns / 1e6)
            return node

    simulation = tailtwin.Simulation(scenario(*faults, **runtime), {"policies.balancer": Watched})
    result = simulation.run()
    assert result.requests.unfinished == 0
    return result, sent_ms


def longest_gap(times):
    return max(pairwise(times), key=lambda pair: pair[1] - pair[0])


def test_a_kill_fails_the_calls_that_were_there_and_the_node_is_used_again():
    result, sent_ms = story({"kind": "kill", "node": 1, "at": "200.2ms", "duration": "300ms"})
    assert result.requests.failed == len([at for at in sent_ms[1] if 200.2 - 10.5 < at < 200.2]) > 0
    assert longest_gap(sent_ms[1]) == pytest.approx((200, 500), abs=4)


def test_a_freeze_is_noticed_after_the_timeout():
    result, sent_ms = story({"kind": "freeze", "node": 1, "at": "200.2ms", "duration": "300ms"})
    assert result.requests.failed == len([at for at in sent_ms[1] if 200.2 - 10.5 < at < 300]) > 30
    assert longest_gap(sent_ms[1]) == pytest.approx((290, 500), abs=4)


def test_a_short_freeze_only_delays():
    result, _ = story({"kind": "freeze", "node": 1, "at": "200ms", "duration": "50ms"})
    assert result.requests.failed == 0
    assert 55_000 < result.latency_us.max < 61_500


def test_a_drain_loses_nothing_and_without_zookeeper_the_return_waits():
    outage = {"kind": "zookeeper", "at": "250ms", "duration": "450ms"}
    result, sent_ms = story({"kind": "drain", "node": 2, "at": "200ms", "duration": "100ms"}, outage)
    assert result.requests.completed == result.requests.offered
    assert longest_gap(sent_ms[2]) == pytest.approx((200, 700), abs=4)


@pytest.mark.parametrize(
    "runtime", [{}, {"preset": "nightcore", "gateway_cap": 4}, {"internal_calls": "gateway"}]
)
def test_every_request_ends_however_the_nodes_come_and_go(runtime):
    faults = [
        {"kind": kind, "node": node, "at": f"{at + 7 * node}ms", "duration": "120ms"}
        for node in range(3)
        for at, kind in ((100, "kill"), (300, "freeze"), (500, "drain"), (700, "kill"))
    ]
    settings = {"platform": {}, "load.arrivals": "poisson", "functions.back.timeout": "6ms"}
    simulation = tailtwin.Simulation(scenario(*faults, **runtime), settings, record=True)
    requests = simulation.run().requests
    assert min(requests.completed, requests.failed, requests.shed) > 0
    assert requests.unfinished == simulation.in_flight == 0
    assert len(simulation.recording().requests) == requests.offered


@pytest.mark.skipif(sys.platform != "linux", reason="the live engine needs Linux")
@pytest.mark.parametrize("kind", ["kill", "freeze"])
def test_the_live_engine_takes_the_same_faults(kind):
    faulty = scenario({"kind": kind, "node": 1, "at": "100ms"}, nodes=2, node_timeout="600ms")
    settings = {"load.rate": 200, "duration": "1500ms", "functions.back.steps.0.wait": "50ms"}
    simulated = tailtwin.simulate(faulty, settings).requests
    measured = tailtwin.measure(faulty, settings, scale_to_host=True).requests
    assert measured.unfinished == 0
    assert simulated.failed / 2 <= measured.failed < measured.completed


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([{"kind": "kill", "node": 3, "at": "0s"}], r"faults\[0\]: there is no node 3"),
        ([{"kind": "kill", "at": "0s"}, {"kind": "drain", "at": "1s"}], r"faults\[1\]: node 0 is not back"),
    ],
)
def test_a_fault_that_cannot_happen_is_bad_input(faults, message):
    with pytest.raises(tailtwin.InputError, match=message):
        tailtwin.simulate(scenario(*faults))
