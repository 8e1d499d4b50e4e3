"""Scalers add and remove nodes, after the delays of the real ones."""

import pytest
from scenarios import ideal

from tailtwin import PolicyError, simulate
from tailtwin.policies import Fleet, Scaler
from tailtwin.policies.kubernetes import Kubernetes

SECOND = 10**9


def scaled(scaler, load, duration="30s"):
    return ideal(
        {"f": [{"work": "10ms"}]},
        duration=duration,
        load=load,
        runtime={"cores": 1, "max_nodes": 8},
        platform={"node_start": "2s"},
        policies={"scaler": scaler, "balancer": "least-loaded"},
    )


def history(result):
    return [(step.at_s, step.serving, step.starting) for step in result.scaling]


def test_nightcores_gateway_adds_one_node_at_a_time_until_none_is_hot():
    result = simulate(scaled("nightcore", {"arrivals": "constant", "rate": 150}))
    assert history(result)[:3] == [(0, 1, 0), (1, 1, 1), (3, 2, 1)]
    assert result.cpu.cores == result.scaling[-1].serving < 8
    assert result.requests.completed == result.requests.offered


def test_kubernetes_waits_for_its_metrics_and_shrinks_only_after_its_window():
    steps = [{"rate": 90, "duration": "100s"}, {"rate": 10, "duration": "500s"}]
    scenario = scaled({"use": "kubernetes", "target": 0.25}, {"arrivals": "stepped", "steps": steps}, "600s")
    first, asked, ready, *later = history(simulate(scenario))
    assert (first, asked, ready) == ((0, 1, 0), (60, 1, 3), (62, 4, 0))
    assert later[0][0] > 400
    assert later[-1][1] == 1


@pytest.mark.parametrize(
    ("serving", "utilization", "wanted"), [(4, 0.105, 4), (4, 0.14, 6), (1, 1, 5), (6, 1, 12)]
)
def test_kubernetes_has_a_tolerance_and_at_most_doubles_or_adds_four(serving, utilization, wanted):
    fleet = Fleet("", serving, 0, 1, 100, 1, utilization, 0)
    assert Kubernetes(target=0.1).replicas(fleet, 60 * SECOND) == wanted


def test_a_users_scaler_hears_the_calls_and_is_held_within_bounds():
    class Eager(Scaler):
        arrivals = 0

        def on_arrival(self, call, now_ns):
            self.arrivals += 1

        def replicas(self, fleet, now_ns):
            return self.arrivals

    class Vague(Scaler):
        def replicas(self, fleet, now_ns):
            return "more"

    assert history(simulate(scaled(Eager, {"rate": 50}, "5s"))) == [(0, 1, 0), (1, 1, 7), (3, 8, 0)]
    with pytest.raises(PolicyError, match="a whole number"):
        simulate(scaled(Vague, {"rate": 50}, "5s"))


def test_a_swapped_scaler_takes_over_the_nodes_as_they_are():
    class Three(Scaler):
        def replicas(self, fleet, now_ns):
            return 3

    scenario = scaled("kubernetes", {"rate": 50}, "9s") | {"swaps": [{"at": "4s", "scaler": Three}]}
    assert history(simulate(scenario)) == [(0, 1, 0), (5, 1, 2), (7, 3, 0)]
