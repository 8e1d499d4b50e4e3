"""What each kind of step, and each kind of failure, does to a request."""

import pytest
from scenarios import answers, arriving, ideal, latencies_us

from tailtwin import simulate

LEAF = {"leaf": [{"work": "10us"}]}


@pytest.mark.parametrize(
    ("steps", "latency_us"),
    [
        ([{"work": "5us"}, {"wait": "7us"}, {"call": "leaf"}], 22),
        ([{"parallel": ["leaf", [{"wait": "30us"}, {"call": "leaf"}]]}], 40),
        ([{"parallel": [[{"work": "5us"}], [{"work": "5us"}]]}], 10),
        ([{"repeat": 3, "steps": [{"call": "leaf"}]}], 30),
        ([{"repeat": 3, "together": True, "steps": [{"call": "leaf"}]}], 10),
        ([{"call": "leaf", "detach": True}, {"work": "1us"}], 1),
        ([{"call": "leaf", "chance": 0}], 0),
    ],
)
def test_a_lone_request(steps, latency_us):
    assert latencies_us(ideal({"f": steps, **LEAF}, load=arriving(0, mix={"f": 1}))) == [latency_us]


def test_a_choice_follows_its_weights():
    choice = [{"weight": 3, "call": "a"}, {"weight": 1, "call": "b"}, {"weight": 4}]
    result = simulate(ideal({"f": [{"choice": choice}], "a": [], "b": []}, load={"rate": 50_000}))
    shares = [result.functions[name].calls / result.requests.offered for name in "ab"]
    assert shares == pytest.approx([3 / 8, 1 / 8], abs=0.01)


def test_only_the_last_arrival_passes_a_join():
    functions = {
        "early": [{"call": "part"}],
        "late": [{"wait": "50us"}, {"call": "part"}],
        "part": [{"join": "all", "count": 2, "steps": [{"work": "100us"}]}],
    }
    result = simulate(ideal(functions, requests={"both": {"calls": ["early", "late"]}}, load=arriving(0)))
    assert [result.functions[name].latency_us.max for name in ("early", "late")] == [0, 150]
    assert result.latency_us.max == 150


def test_compose_post_makes_five_external_and_ten_internal_calls():
    result = simulate("compose-post", {"load.rate": 500, "duration": "1s"})
    assert (result.calls.external, result.calls.internal) == (
        5 * result.requests.offered,
        10 * result.requests.offered,
    )


def test_scale_multiplies_one_functions_times():
    scenario = ideal({"f": [{"work": "8us"}, {"wait": "2us"}, {"call": "leaf"}], **LEAF}, load=arriving(0))
    assert latencies_us(scenario, {"functions.f.scale": 0.5}) == [15]


def test_functions_of_a_service_share_its_pool():
    functions = {name: {"service": "s", "steps": [{"work": "10us"}]} for name in "ab"}
    scenario = ideal(
        functions, services={"s": {"workers": 1}}, requests={"r": {"calls": ["a", "b"]}}, load=arriving(0)
    )
    assert latencies_us(scenario) == [20]


def test_a_timeout_answers_the_caller_but_cannot_interrupt_work():
    functions = {"f": {"steps": [{"work": "100us"}], "workers": 1, "timeout": "60us"}}
    heard, result = answers(ideal(functions, load=arriving(0, 30)))
    assert [(answer.outcome, answer.latency_ns) for answer in heard] == [("failed", 60_000)] * 2
    assert result.functions["f"].timed_out == 2
    assert result.cpu.busy_cores == pytest.approx(100e-6)


@pytest.mark.parametrize(("step", "freed_us"), [({"wait": "10s"}, 1000), ({"work": "10s"}, 101_000)])
def test_a_worker_gives_up_a_call_that_timed_out_or_is_replaced(step, freed_us):
    functions = {
        "stuck": {"service": "s", "steps": [step], "timeout": "1ms"},
        "next": {"service": "s", "steps": []},
    }
    both = {"both": {"calls": ["stuck", "next"]}}
    result = simulate(ideal(functions, services={"s": {"workers": 1}}, requests=both, load=arriving(0)))
    assert result.functions["next"].latency_us.max == freed_us
    assert result.cpu.busy_cores < 0.11


def test_retries_draw_afresh_and_back_off():
    functions = {"f": {"steps": [{"work": "1us"}], "error_rate": 0.5, "retries": 2, "backoff": "10us"}}
    heard, result = answers(ideal(functions, load={"rate": 20_000}, runtime={"cores": 64}))
    assert result.requests.lost_share == pytest.approx(1 / 8, abs=0.01)
    assert {answer.latency_ns for answer in heard} == {1000, 12_000, 23_000}


def test_a_failed_call_fails_its_caller_which_starts_nothing_more():
    functions = {"f": [{"call": "bad"}, {"call": "leaf"}], "bad": {"steps": [], "error_rate": 1}, **LEAF}
    result = simulate(ideal(functions, load=arriving(0)))
    assert (result.requests.failed, result.functions["leaf"].calls) == (1, 0)


def test_pools_that_wait_for_each_other_are_reported_with_their_cycle():
    functions = {
        "a": {"service": "A", "workers": 1, "steps": [{"call": "b"}]},
        "b": {"service": "B", "workers": 1, "steps": [{"call": "a_again"}]},
        "a_again": {"service": "A", "steps": []},
    }
    result = simulate(ideal(functions, load=arriving(0)))
    assert result.deadlock in (["A", "B", "A"], ["B", "A", "B"])
    assert (result.saturated, result.requests.unfinished) == (True, 1)
