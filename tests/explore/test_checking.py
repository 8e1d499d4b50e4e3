import random
import tomllib

import pytest

import tailtwin
from tailtwin.policies import Balancer, Concurrency, Ordering, Scaler
from tailtwin.testing import PolicyFailure, check_policy


class Ageing(Ordering):
    """The newest first, but only within each half second."""

    def rank(self, call, now_ns):
        return 2 * (now_ns // 500_000_000) * 500_000_000 - now_ns


class Newest(Ordering):
    def rank(self, call, now_ns):
        return -call.received_ns


class OneOnTheNode(Concurrency):
    def limit(self, pool, now_ns):
        return 0 if self.view.running else 1


class Unseeded(Ordering):
    def rank(self, call, now_ns):
        return call.received_ns + random.uniform(0, 5e6)


class Hashing(Ordering):
    def rank(self, call, now_ns):
        return call.received_ns + hash(str(call.request)) % 5_000_000


class OffByOne(Balancer):
    def pick(self, call, nodes, now_ns):
        return nodes[0] if len(nodes) < 3 else len(nodes)


def failure_of(policy, **options):
    with pytest.raises(PolicyFailure) as caught:
        check_policy(policy, **options)
    return caught.value


@pytest.mark.parametrize(
    "policy", [Ageing, "nightcore", "two-choices", "work-stealing", "kubernetes", "timers"]
)
def test_a_sound_policy_passes(policy):
    assert check_policy(policy, examples=10) is None


def test_starvation_is_shrunk_to_one_function_and_a_few_clients():
    failure = failure_of(Newest)
    assert failure.problem == "starvation"
    assert len(failure.scenario["functions"]) == 1
    assert failure.scenario["load"]["clients"] <= 4
    assert tailtwin.simulate(failure.scenario).latency_us.max > 5e6


def test_a_deadlock_is_shrunk_to_one_request_and_its_message_is_a_scenario():
    failure = failure_of(OneOnTheNode)
    assert failure.problem == "deadlock"
    result = tailtwin.simulate(tomllib.loads(str(failure).partition("shows it:")[2]))
    assert (result.requests.offered, result.requests.unfinished, len(result.functions)) == (1, 1, 2)


@pytest.mark.parametrize("policy", [Unseeded, Hashing])
def test_non_determinism(policy, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    assert failure_of(policy, examples=20).problem == "non-determinism"


def test_an_illegal_decision():
    failure = failure_of(OffByOne)
    assert (failure.problem, failure.scenario["runtime"]["nodes"]) == ("illegal decision", 3)
    assert "one of the nodes" in str(failure)


def test_what_is_no_policy_is_bad_input():
    with pytest.raises(tailtwin.InputError, match="no subclass"):
        check_policy(dict)


class Halving(Scaler):
    def replicas(self, fleet, now_ns):
        return fleet.serving / 2


def test_the_command_checks_a_scaler_too(cli):
    done = cli("check", f"{__file__}:Halving", "--examples", 1)
    assert (done.returncode, done.stdout.partition(":")[0]) == (1, "illegal decision")
