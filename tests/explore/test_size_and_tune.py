import json

import pytest
from scenarios import ideal

from tailtwin import InputError, compare, size, tune
from tailtwin.model.goals import Goal, parse_goals
from tailtwin.policies import Concurrency, Ordering
from tailtwin.validation.queueing import mmc_mean, mmc_percentile

HERE = {"jobs": 1, "store": False}


def mmc(rate_rps, **tables):
    """No more calls run than there are cores, so each has a core to itself."""
    tables = {"load": {"rate": rate_rps}, "policies": {"concurrency": "fixed"}, "warmup": "20ms"} | tables
    return ideal({"f": {"workers": 64, "steps": [{"work": "exp(100us)"}]}}, **tables)


@pytest.mark.parametrize(("rate_rps", "goal_us"), [(8000, 600), (35_000, 700), (35_000, 480), (180_000, 520)])
def test_the_fewest_cores_are_those_of_erlang_c(rate_rps, goal_us):
    enough = range(rate_rps // 10_000 + 1, 64)
    exact = next(cores for cores in enough if mmc_percentile(rate_rps / 1e6, 100, cores, 0.99) <= goal_us)
    assert size(mmc(rate_rps, duration="500ms"), f"p99<{goal_us}us", **HERE).cores == exact


def test_the_highest_rate_is_just_under_that_of_erlang_c():
    found = size(mmc(1, runtime={"cores": 4}, duration="300ms"), "mean<150us", find="rate", **HERE).rate_rps
    assert mmc_mean(found / 1e6, 100, 4) <= 150 < mmc_mean(1.04 * found / 1e6, 100, 4)


def test_the_fewest_nodes(cli, tmp_path):
    settings = ["--set=duration=100ms", "--set=warmup=10ms", "--set=load.rate=200000", "--jobs=1"]
    sizing = json.loads(cli("size", "w1", "--slo", "p99<1ms", "--find", "nodes", "--json", *settings).stdout)
    assert (sizing["nodes"], sizing["cores"], sizing["met"]) == (3, 8, True)


def test_a_goal_below_the_service_time_is_not_met():
    sizing = size(mmc(8000, duration="100ms"), "p99<100us", **HERE)
    assert (sizing.met, sizing.cores) == (False, None)
    assert "No number of cores" in str(sizing)


def test_no_size_passes_by_shedding():
    class Impatient(Ordering):
        def shed(self, call, now_ns):
            return now_ns > call.received_ns

    sizing = size(mmc(35_000, duration="50ms"), "p99<1ms", {"policies.ordering": Impatient}, **HERE)
    assert sizing.best.requests.lost_share < 0.001
    assert sizing.cores > 8


def test_goals_as_people_write_them():
    assert parse_goals("P99.9 <= 1.5 ms, median<200µs and lost < 1%") == [
        Goal("p99.9", 1500),
        Goal("p50", 200),
        Goal("lost", 0.01),
    ]
    for bad in ("", "p99", "p99>5ms", "p97<1ms", "p99<5", "lost<3ms"):
        with pytest.raises(InputError):
            parse_goals(bad)


def test_intervals_cover_the_truth_95_times_in_100():
    scenario = mmc(5000, runtime={"cores": 1}, duration="2s")
    rows = compare(scenario, {"seed": range(0, 1000, 5)}, **HERE).rows
    truths = {"mean": mmc_mean(0.005, 100, 1), "p99": mmc_percentile(0.005, 100, 1, 0.99)}
    for figure, truth in truths.items():
        covered = sum(row.intervals[figure][0] <= truth <= row.intervals[figure][1] for row in rows)
        assert 0.9 <= covered / len(rows) <= 0.99


def test_a_policy_compared_with_itself_is_a_tie():
    rows = compare(
        mmc(60_000, duration="50ms"), {"policies.ordering": ["lifo", {"use": "lifo"}]}, **HERE
    ).rows
    assert [(row.rank, row.tied) for row in rows] == [(1, True), (1, True)]


class Capped(Concurrency):
    def __init__(self, most=3):
        self.most = most

    def limit(self, pool, now_ns):
        return self.most


def test_tuning_finds_the_parameter_of_a_users_policy_and_confirms_it():
    scenario = mmc(27_000, duration="50ms", policies={"concurrency": Capped()})
    tuning = tune(scenario, trials=8, **HERE)
    assert tuning.confirmed
    assert tuning.settings["policies.concurrency.most"] > 4
    assert tuning.best.seed == scenario.get("seed", 1) + 7  # The search and the play-off had the first seven.
    assert tuning.best.latency_us.p99 < 0.7 * tuning.baseline.latency_us.p99


def test_the_frontier_trades_cpu_for_tail():
    scenario = {"functions": {"f": {"steps": [{"work": "20us"}]}}, "load": {"rate": 5000}, "warmup": "10ms"}
    tuning = tune(scenario, {"runtime.spin": "1us..2ms"}, {"duration": "50ms"}, trials=16, **HERE)
    cores = [row.cpu.busy_cores for row in tuning.frontier]
    tails = [row.latency_us.p99 for row in tuning.frontier]
    assert len(cores) > 1
    assert (cores, tails) == (sorted(cores), sorted(tails, reverse=True))


def test_a_parameter_that_does_nothing_is_not_confirmed():
    tuning = tune(mmc(27_000, duration="20ms"), {"runtime.spin": ("1us", "1ms")}, trials=4, **HERE)
    assert not tuning.confirmed


def test_a_compiled_policys_parameters_are_found():
    tuning = tune(mmc(27_000, duration="20ms"), None, {"policies.concurrency": "aimd"}, trials=1, **HERE)
    names = {key.rpartition(".")[2] for key in tuning.candidates[0].settings}
    assert names == {"initial", "window", "backoff", "tolerance"}


def test_size_refuses_a_question_that_it_cannot_answer():
    with pytest.raises(InputError, match="leave out --group"):
        size("w1", "p99<1ms", find="rate", group="front")
    with pytest.raises(InputError, match="must be above 0"):
        size("w1", "p99<1ms", {"load.rate": 0})


def test_a_range_may_be_in_per_cent():
    tuning = tune(mmc(27_000, duration="20ms"), {"load.rate": "10%..90%"}, trials=6, **HERE)
    shares = [float(candidate.settings["load.rate"].removesuffix("%")) for candidate in tuning.candidates]
    assert len(shares) == 6 and all(10 <= share <= 90 for share in shares)
    share = float(tuning.challenger.settings["load.rate"].removesuffix("%")) / 100
    assert tuning.challenger.rate_rps == pytest.approx(share * tuning.challenger.capacity_rps, rel=1e-3)
    with pytest.raises(InputError, match="both ends in one unit"):
        tune(mmc(27_000), {"load.rate": "1000..90%"}, **HERE)


@pytest.mark.parametrize(
    ("find", "slo", "settings", "tried"),
    [
        ("cores", "p99<10ms", {"runtime": {"preset": "pyrosome", "dispatcher_cores": 4}}, [4, 5, 8]),
        ("nodes", "p99<10ms", {"runtime.nodes": 3, "faults": [{"kind": "drain", "at": "9ms"}]}, [2, 3]),
        ("nodes", "p99<1us", {"runtime.max_nodes": 3}, [1, 2, 3]),
    ],
)
def test_no_size_is_tried_that_the_scenario_rules_out(find, slo, settings, tried):
    sizing = size(mmc(8000, duration="20ms"), slo, settings, find=find, **HERE)
    assert [trial.amount for trial in sizing.trials] == tried
