"""A user's own class, of each kind."""

import pytest
from scenarios import arriving, ideal, latencies_us

from tailtwin import InputError, PolicyError, simulate
from tailtwin.policies import Balancer, Concurrency, Lifo, Ordering

THREE = ideal({"f": {"workers": 1, "steps": [{"work": "100us"}]}}, load=arriving(0, 10, 20))


class NewestFirst(Ordering):
    def rank(self, call, now_ns):
        return -call.received_ns


@pytest.mark.parametrize(
    "given", [NewestFirst, NewestFirst(), f"{__name__}:NewestFirst", f"{__file__}:NewestFirst"]
)
def test_a_policy_is_an_object_a_class_or_a_name(given):
    assert latencies_us(THREE, {"policies.ordering": given}) == [100, 290, 180]


def test_further_keys_go_to_the_constructor():
    class Limited(Concurrency):
        def __init__(self, most=1):
            self.most = most

        def limit(self, pool, now_ns):
            return self.most

    settings = {"functions.f.workers": 3, "policies.concurrency": Limited, "policies.concurrency.most": 2}
    assert latencies_us(THREE, settings) == [100, 100, 180]
    with pytest.raises(InputError, match="did you mean 'most'"):
        simulate(THREE, settings | {"policies.concurrency.mots": 1})


def test_a_balancer_picks_among_the_nodes():
    class Last(Balancer):
        def pick(self, call, nodes, now_ns):
            return nodes[-1]

    assert latencies_us(THREE, {"runtime.nodes": 3, "policies.balancer": Last}) == [100, 190, 280]


def test_a_built_in_policy_can_be_extended():
    class Reversed(Lifo):
        def rank(self, call, now_ns):
            return -super().rank(call, now_ns)

        def shed(self, call, now_ns):
            return call.request == 2

    result = simulate(THREE, {"policies.ordering": Reversed})
    assert (result.requests.shed, result.latency_us.max) == (1, 190)


def test_a_policy_may_listen():
    heard = []

    class Listener(Ordering):
        interval_ns = 400_000_000

        def on_arrival(self, call, now_ns):
            heard.append(("arrival", now_ns, call.started_ns, self.view.running))

        def on_start(self, call, now_ns):
            heard.append(("start", now_ns, call.started_ns, self.view.running))

        def on_complete(self, call, now_ns):
            heard.append((call.outcome, now_ns, call.started_ns, self.view.running))

        def on_timer(self, now_ns):
            heard.append(now_ns)

    simulate(THREE, {"policies.ordering": Listener, "load.times": ["5us"]})
    assert heard == [
        ("arrival", 5000, None, 0),
        ("start", 5000, 5000, 1),
        ("completed", 105_000, 5000, 0),
        4e8,
        8e8,
    ]


def test_its_random_stream_follows_the_seed():
    class Lottery(Ordering):
        def rank(self, call, now_ns):
            return self.random.random()

    def order(seed):
        return latencies_us(THREE, {"policies.ordering": Lottery, "seed": seed, "load.times": ["0s"] * 12})

    assert order(1) == order(1) != order(2)


def test_a_policy_that_raises_is_reported_with_its_own_traceback():
    class Broken(Ordering):
        def rank(self, call, now_ns):
            return 1 / 0

    with pytest.raises(
        PolicyError, match=r"(?s)Broken raised in rank.*return 1 / 0.*ZeroDivisionError"
    ) as caught:
        simulate(THREE, {"policies.ordering": Broken})
    assert "dispatcher" not in str(caught.value)


@pytest.mark.parametrize("answer", [None, "soon", float("nan")])
@pytest.mark.parametrize(
    ("kind", "base", "method"),
    [("ordering", Ordering, "rank"), ("concurrency", Concurrency, "limit"), ("balancer", Balancer, "pick")],
)
def test_an_illegal_answer_is_refused(kind, base, method, answer):
    policy = type("Odd", (base,), {method: lambda *_: answer})
    with pytest.raises(PolicyError, match=f"Odd.{method}.. returned {answer!r}"):
        simulate(THREE, {f"policies.{kind}": policy})


def test_a_policy_that_exits_is_a_fault_and_no_success():
    class Quitter(Ordering):
        def rank(self, call, now_ns):
            raise SystemExit(0)

    with pytest.raises(PolicyError, match="SystemExit"):
        simulate(THREE, {"policies.ordering": Quitter})
