import pytest

from tailtwin import simulate
from tailtwin.model.reading import deploy
from tailtwin.validation.headroom import most_load_rps
from tailtwin.validation.queueing import mmc_percentile
from tailtwin.validation.studies.nightcore.latencies import INTERNAL_PERCENT


@pytest.mark.parametrize(("workload", "percent"), INTERNAL_PERCENT.items())
def test_the_share_of_internal_calls_is_the_published_one(workload, percent):
    result = simulate(workload, {"warmup": "0.2s", "duration": "1s"})
    calls = result.calls
    assert 100 * calls.internal / (calls.internal + calls.external) == pytest.approx(percent, abs=0.5)
    assert result.requests.completed == result.requests.offered


@pytest.mark.parametrize("workload", ["social-mixed", "movie", "hotel", "hipster"])
def test_four_nodes_have_the_functions_of_one(workload):
    one, four = deploy(workload), deploy(f"{workload}-4node")
    assert four.scenario.functions == one.scenario.functions
    assert (four.runtime.nodes, four.runtime.cores) == (4, 4)


def test_the_most_load_within_a_goal_is_what_theory_gives():
    goal_us = mmc_percentile(0.06, 100, 8, 0.99)
    assert most_load_rps("w1", {"warmup": "10ms"}, goal_us, (30_000, 90_000), 100_000) == pytest.approx(
        60_000, rel=0.05
    )


def test_no_load_meets_a_goal_below_the_service_time():
    assert most_load_rps("w1", {"warmup": "0s"}, 50, (1000, 2000), 500) is None
