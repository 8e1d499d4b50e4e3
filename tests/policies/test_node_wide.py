"""A limit that a node's services share, and the orderings that reach across them."""

import pytest
from scenarios import arriving, ideal, latencies_us

from tailtwin import simulate
from tailtwin.policies import Concurrency

WAIT = [{"wait": "100us"}]


def limited(functions, calls, ordering="oldest-request", **tables):
    policies = {"concurrency": {"use": "node-wide", "per_core": calls}, "ordering": ordering}
    return ideal(functions, policies=policies, runtime={"cores": 1, "workers": 50}, **tables)


def test_a_caller_lends_its_place_to_its_callee():
    functions = {"front": [{"call": "a"}, {"call": "b"}], "a": WAIT, "b": WAIT}
    assert latencies_us(limited(functions, 2, load=arriving(0, 0))) == [200, 200]


def test_services_share_the_limit():
    functions = {"a": WAIT, "b": WAIT}
    load = arriving(0, 0, 0)
    scenario = limited(functions, 4, load=load, requests={"both": {"calls": ["a", "b"]}})
    assert latencies_us(scenario) == [100, 100, 200]


def test_a_call_through_the_gateway_is_not_shut_out_by_its_callers():
    functions = {"front": [{"call": "leaf", "gateway": True}], "leaf": WAIT}
    assert latencies_us(limited(functions, 2, load=arriving(0, 0, 0))) == [100, 200, 300]


def test_timeouts_and_retries_give_every_place_back():
    functions = {
        "front": {"steps": [{"call": "leaf"}], "timeout": "300us"},
        "leaf": {"steps": [{"wait": "exp(100us)"}], "timeout": "150us", "retries": 1},
    }
    steps = [{"rate": 50_000, "duration": "50ms"}, {"rate": 1000, "duration": "950ms"}]
    scenario = limited(functions, 4, load={"arrivals": "stepped", "steps": steps})
    calm, free = (
        simulate(scenario, settings).load_steps[1] for settings in ({}, {"policies.concurrency": "unlimited"})
    )
    assert calm.latency_us.mean == pytest.approx(free.latency_us.mean, rel=0.01)


class OneAtATime(Concurrency):
    shared = True

    def limit(self, pool, now_ns):
        return pool.running + 1 - self.view.running


@pytest.mark.parametrize(("ordering", "expected_us"), [("fifo", [200, 400]), ("lifo", [400, 300])])
def test_the_lowest_rank_of_any_pool_goes_first(ordering, expected_us):
    policies = {"concurrency": OneAtATime, "ordering": ordering}
    both = {"both": {"calls": ["a", "b"]}}
    scenario = ideal({"a": WAIT, "b": WAIT}, requests=both, load=arriving(0, 10), policies=policies)
    assert latencies_us(scenario) == [expected_us[0], expected_us[1] - 10]


def test_the_lowest_rank_goes_first_among_hundreds_of_pools():
    names = [f"f{number}" for number in range(200)]
    policies = {"concurrency": OneAtATime, "ordering": "fifo"}
    backwards = {"all": {"calls": names[::-1]}}
    scenario = ideal(dict.fromkeys(names, WAIT), requests=backwards, load=arriving(0), policies=policies)
    functions = simulate(scenario).functions
    assert [functions[name].latency_us.max for name in names[::-1]] == list(range(100, 20_001, 100))


def test_critical_path_learns_which_branch_ends_last():
    functions = {
        "long": {"service": "s", "steps": [{"wait": "1ms"}]},
        "short": {"service": "s", "steps": WAIT},
    }
    scenario = ideal(
        functions,
        services={"s": {"workers": 2}},
        requests={"all": {"calls": ["short"] * 6 + ["long"]}},
        load={"arrivals": "constant", "rate": 200},
    )
    assert latencies_us(scenario, {"policies.ordering": "oldest-request"})[-1] == 1300
    assert latencies_us(scenario, {"policies.ordering": "critical-path"})[-1] == 1100
