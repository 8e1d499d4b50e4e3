"""Each built-in policy, in a short story."""

from collections import Counter

import pytest
from scenarios import answers, arriving, ideal, latencies_us

from tailtwin import Simulation, simulate
from tailtwin.policies import Ordering

ONE_WORKER = {"f": {"workers": 1, "steps": [{"work": "100us"}]}}


@pytest.mark.parametrize(("ordering", "expected_us"), [("fifo", [100, 190, 280]), ("lifo", [100, 290, 180])])
def test_fifo_and_lifo(ordering, expected_us):
    assert (
        latencies_us(ideal(ONE_WORKER, load=arriving(0, 10, 20), policies={"ordering": ordering}))
        == expected_us
    )


def test_oldest_request_finishes_what_is_under_way():
    functions = {"twice": [{"call": "f"}, {"call": "f"}], **ONE_WORKER}
    scenario = ideal(functions, load=arriving(0, 10, 20))
    assert latencies_us(scenario, {"policies.ordering": "fifo"})[0] == 400
    assert latencies_us(scenario, {"policies.ordering": "oldest-request"})[0] == 300


def shared_worker(ordering, **short):
    functions = {
        "short": {"service": "s", "steps": [{"work": "10us"}], **short},
        "long": {"service": "s", "steps": [{"work": "300us"}]},
    }
    load = {"rate": 5000, "mix": {"short": 1, "long": 1}}
    result = simulate(
        ideal(functions, services={"s": {"workers": 1}}, load=load, policies={"ordering": ordering})
    )
    return result.functions["short"].latency_us.p99


def test_shortest_first_learns_which_function_is_short():
    assert shared_worker("shortest-first") < 400 < 1500 < shared_worker("fifo")


def test_deadline_favours_the_call_with_the_tighter_timeout():
    assert shared_worker("deadline", timeout="50ms") < 400


def test_codel_sheds_a_standing_queue_and_nothing_else():
    def run(rate):
        return simulate(ideal(ONE_WORKER, load={"rate": rate}, policies={"ordering": "codel"}, warmup="1s"))

    assert run(7000).requests.shed == 0
    overloaded = run(20_000)
    assert overloaded.requests.lost_share == pytest.approx(0.5, abs=0.03)
    assert overloaded.latency_us.p99 < 10_200


def test_fixed_holds_its_limit():
    policies = {"concurrency": {"use": "fixed", "limit": 2}}
    scenario = ideal({"f": [{"wait": "100us"}]}, load=arriving(0, 0, 0), policies=policies)
    assert latencies_us(scenario) == [100, 100, 200]


def final_pool(concurrency, load, steps=({"wait": "1ms"},), **tables):
    simulation = Simulation(
        ideal({"f": list(steps)}, load=load, policies={"concurrency": concurrency}, **tables)
    )
    return simulation.run(), simulation.nodes[0].view.pools["f"]


def test_nightcores_limit_is_rate_times_time():
    _, pool = final_pool({"use": "nightcore", "coefficient": 2}, {"arrivals": "constant", "rate": 5000})
    assert pool.limit == 10


@pytest.mark.parametrize("policy", ["nightcore", "nightcore-paper"])
def test_at_light_load_the_limit_does_not_round_to_zero(policy):
    load = {"arrivals": "constant", "rate": 10}
    result, pool = final_pool(policy, load, duration="30s", runtime={"workers": {"min": 0}})
    assert (result.requests.completed, pool.limit) == (300, 1)


def test_only_the_papers_policy_trims_the_pool():
    steps = [{"rate": 20_000, "duration": "1s"}, {"rate": 100, "duration": "100s"}]
    workers = {
        policy: final_pool(policy, {"arrivals": "stepped", "steps": steps}, duration="100s")[1].workers
        for policy in ("nightcore", "nightcore-paper")
    }
    assert workers["nightcore-paper"] < 10 < 20 < workers["nightcore"]


@pytest.mark.parametrize("policy", ["aimd", "gradient"])
def test_feedback_raises_a_limit_that_costs_nothing(policy):
    _, pool = final_pool({"use": policy, "initial": 4}, {"arrivals": "closed", "clients": 100})
    assert pool.limit >= 100


@pytest.mark.parametrize("policy", ["aimd", "gradient"])
def test_feedback_holds_the_limit_down_when_calls_slow_each_other(policy):
    load = {"arrivals": "closed", "clients": 500}
    _, pool = final_pool({"use": policy, "initial": 4}, load, [{"work": "1ms"}], duration="300ms")
    assert 4 < pool.limit < 40


def calls_by_node(balancer):
    counts = Counter()

    class Counting(Ordering):
        def on_arrival(self, call, now_ns):
            counts[id(self)] += 1

    scenario = ideal(ONE_WORKER, load={"arrivals": "constant", "rate": 4000}, runtime={"nodes": 4})
    simulate(scenario, {"policies.balancer": balancer, "policies.ordering": Counting})
    return sorted(counts.values())


def test_round_robin_is_even_and_random_nearly_so():
    assert calls_by_node("round-robin") == [1000] * 4
    assert calls_by_node("random") == pytest.approx([1000] * 4, rel=0.1)


def test_balancers_rank_as_theory_says():
    functions = {"f": {"workers": 1, "steps": [{"work": "exp(100us)"}]}}
    scenario = ideal(functions, load={"rate": 64_000}, runtime={"nodes": 8}, duration="2s")
    names = ["least-loaded", "two-choices", "round-robin", "random"]
    means = [simulate(scenario, {"policies.balancer": name}).latency_us.mean for name in names]
    assert means == sorted(means)
    assert means[-1] == pytest.approx(500, rel=0.1)


def test_the_gateways_cap_queues_the_excess_in_order():
    scenario = ideal({"f": [{"wait": "100us"}]}, load=arriving(0, 1, 2), runtime={"gateway_cap": 1})
    assert [answer.due_ns + answer.latency_ns for answer in answers(scenario)[0]] == [
        100_000,
        200_000,
        300_000,
    ]
