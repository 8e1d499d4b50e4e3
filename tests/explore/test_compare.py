import pytest
from scenarios import ideal

from tailtwin import InputError, PolicyError, compare, simulate
from tailtwin.policies import Ordering

QUEUE = ideal({"f": {"workers": 1, "steps": [{"work": "exp(100us)"}]}}, load={"rate": 8000})


def test_rows_are_ranked_by_p99_within_each_load():
    rows = compare(QUEUE, {"policies.ordering": ["lifo", "fifo"], "load.rate": ["80%", "60%"]}, jobs=1).rows
    assert [(*row.settings.values(), row.rank, row.rate_rps) for row in rows] == [
        ("fifo", "80%", 1, 8000),
        ("lifo", "80%", 2, 8000),
        ("fifo", "60%", 1, 6000),
        ("lifo", "60%", 2, 6000),
    ]
    low, high = rows[0].intervals["p99"]
    assert low < rows[0].latency_us.p99 < high


def test_replications_are_paired():
    first, second = compare(QUEUE, {"policies.ordering": "fifo,lifo"}, replications=3, jobs=1).rows
    assert first.requests.offered == second.requests.offered
    assert first.p99_by_replication_us[2] == simulate(QUEUE, {"seed": 3}).latency_us.p99


def test_policies_that_do_the_same_are_tied():
    rows = compare(QUEUE, {"policies.ordering": ["fifo", "oldest-request", "lifo"]}, jobs=1).rows
    assert [(row.rank, row.tied) for row in rows] == [(1, True), (1, True), (3, False)]


def test_a_per_cent_is_resolved_once_for_all_rivals():
    scenario = ideal({"f": [{"work": "100us"}]}, load={"rate": "50%"}, duration="200ms")
    rows = compare(scenario, {"runtime.cores": [2, 16, 8]}, jobs=1).rows
    assert [(row.settings["runtime.cores"], row.rate_rps, row.saturated) for row in rows] == [
        (16, 40_000, False),
        (8, 40_000, False),
        (2, 40_000, True),
    ]


def test_no_policy_wins_by_shedding_and_any_process_gives_the_same():
    class Impatient(Ordering):
        def shed(self, call, now_ns):
            return now_ns > call.received_ns

    vary = {"policies.ordering": [Impatient, "lifo"]}
    comparison = compare(QUEUE, vary, jobs=2)
    best, shedder = comparison.rows
    assert best.settings == {"policies.ordering": "lifo"}
    assert shedder.loses_more
    assert shedder.latency_us.p99 < best.latency_us.p99
    assert comparison == compare(QUEUE, vary, jobs=1)


def test_a_bad_value_is_refused_before_anything_runs():
    with pytest.raises(InputError, match="did you mean 'lifo'"):
        compare(QUEUE, {"policies.ordering": ["fifo", "lifoo"]}, {"duration": "1000h"})


def test_a_policy_that_raises_in_another_process_is_reported():
    class Broken(Ordering):
        def rank(self, call, now_ns):
            raise KeyError("missing")

    with pytest.raises(PolicyError, match="KeyError: 'missing'"):
        compare(QUEUE, {"policies.ordering": [Broken]}, jobs=2)


def test_an_error_that_many_combinations_share_is_shown_once():
    class Faulty(Ordering):
        def rank(self, call, now_ns):
            raise KeyError("no such weight")

    vary = {"policies.ordering": [Faulty, "fifo"], "load.rate": [7000, 8000, 9000]}
    shown = str(compare(QUEUE, vary, {"duration": "20ms"}, replications=1, jobs=1))
    assert shown.count("KeyError: 'no such weight'") == 1 and "as did 2 more" in shown


def test_orderings_that_had_nothing_to_decide_are_pointed_out():
    def shown(workers):
        settings = {"duration": "20ms", "functions.f.workers": workers}
        return str(compare(QUEUE, {"policies.ordering": "fifo,lifo"}, settings, replications=1, jobs=1))

    assert "identical results" in shown(100) and "identical results" not in shown(1)


def test_a_scenario_with_a_scaler_keeps_the_history_of_its_first_run():
    settings = {"runtime.max_nodes": 3, "duration": "20ms"}
    row = compare(QUEUE, None, settings, replications=2, jobs=1).best
    assert row.scaling == simulate(QUEUE, settings).scaling != []


def test_a_fixed_parameter_reaches_each_varied_policy():
    settings = {"policies.concurrency.initial": 3, "duration": "20ms"}
    row = compare(QUEUE, {"policies.concurrency": ["aimd"]}, settings, replications=1, jobs=1).best
    assert row.scenario["policies"]["concurrency"] == {"use": "aimd", "initial": 3}


def test_a_latency_of_0_is_the_best():
    vary = {"functions.f.steps.0.work": ["1us", "0s"]}
    assert compare(QUEUE, vary, {"duration": "20ms"}, replications=1, jobs=1).best.latency_us.p99 == 0
