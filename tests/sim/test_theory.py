"""The simulator against exact results. Each figure is a mean over seeds, judged by its own standard error."""

import math
from statistics import fmean, stdev

import pytest
from scenarios import ideal

from tailtwin import simulate
from tailtwin.validation import queueing

SEEDS = range(1, 21)


def over_seeds(scenario, **settings):
    return [simulate(scenario, {"seed": seed, "warmup": "200ms", **settings}).latency_us for seed in SEEDS]


def assert_agrees(latencies, figure, exact, known_to=0.0):
    samples = [latency[figure] for latency in latencies]
    error = stdev(samples) / math.sqrt(len(samples))
    assert error < 0.01 * exact, "too few samples to tell"
    assert fmean(samples) == pytest.approx(exact, abs=4 * error + known_to * exact)


def test_the_formulas_give_the_known_answers_for_w1():
    assert queueing.mmc_mean(0.064, 100, 8) == pytest.approx(128.6, abs=0.05)
    assert queueing.mmc_percentile(0.064, 100, 8, 0.99) == pytest.approx(515, abs=0.5)
    assert queueing.mmc_percentile(0.5, 1, 1, 0.99) == pytest.approx(2 * math.log(100))


def test_w1():
    latencies = over_seeds("w1", duration="3s")
    assert_agrees(latencies, "mean", queueing.mmc_mean(0.064, 100, 8))
    for figure, probability in (("p50", 0.5), ("p99", 0.99)):
        assert_agrees(latencies, figure, queueing.mmc_percentile(0.064, 100, 8, probability))


def test_w2():
    latencies = over_seeds("w2", duration="8s")
    assert_agrees(latencies, "mean", 534.8)
    assert_agrees(latencies, "p99", 1380, known_to=0.004)


@pytest.mark.parametrize(
    ("work", "squared_variation"),
    [
        ("100us", 0),
        ("uniform(0us, 200us)", 1 / 3),
        ("lognormal(mean=100us, sigma=0.8)", math.expm1(0.64)),
        ("pareto(mean=100us, alpha=5)", 1 / 15),
        ("mixture(0.9: 50us, 0.1: 550us)", 2.25),
        ("empirical(10us, 90us, 200us)", (100 + 8100 + 40_000) / 30_000 - 1),
    ],
)
def test_mg1_by_pollaczek_khinchine(work, squared_variation):
    scenario = ideal({"f": {"workers": 1, "steps": [{"work": work}]}}, load={"rate": 7000}, duration="10s")
    assert_agrees(over_seeds(scenario), "mean", queueing.mg1_mean(0.007, 100, squared_variation))


@pytest.mark.parametrize("work", ["100us", "mixture(0.9: 50us, 0.1: 550us)"])
@pytest.mark.parametrize("cores", [1, 3])
def test_processor_sharing_is_insensitive_to_the_distribution(work, cores):
    scenario = ideal({"f": [{"work": work}]}, load={"rate": 7000 * cores}, runtime={"cores": cores})
    exact = queueing.processor_sharing_mean(0.007 * cores, 100, cores)
    assert_agrees(over_seeds(scenario, duration="8s"), "mean", exact)


def test_short_time_slices_come_to_processor_sharing():
    scenario = ideal(
        {"f": [{"work": "100us"}]}, load={"rate": 6000}, runtime={"cores": 1}, platform={"slice": "1us"}
    )
    assert_agrees(
        over_seeds(scenario, duration="2s"), "mean", queueing.processor_sharing_mean(0.006, 100), 0.01
    )


def test_a_jackson_network_with_feedback():
    def station(work, workers):
        return {"workers": workers, "steps": [{"work": work}]}

    def then(**weights):
        options = [{"weight": weight, "call": name} for name, weight in weights.items()]
        return {"choice": [*options, {"weight": 1 - sum(weights.values())}]}

    functions = {
        "a": station("exp(60us)", 1),
        "b": station("exp(250us)", 2),
        "c": station("exp(100us)", 1),
        "visit_a": [{"call": "a"}, then(visit_b=0.5, visit_c=0.4)],
        "visit_b": [{"call": "b"}, then(visit_a=0.2, visit_c=0.3)],
        "visit_c": [{"call": "c"}, then(visit_a=0.25)],
    }
    scenario = ideal(functions, load={"rate": 8000, "mix": {"visit_a": 3, "visit_b": 1}}, duration="6s")
    routing = [[0, 0.5, 0.4], [0.2, 0, 0.3], [0.25, 0, 0]]
    exact = queueing.jackson_mean([0.006, 0.002, 0], routing, [60, 250, 100], [1, 2, 1])
    assert_agrees(over_seeds(scenario), "mean", exact)
