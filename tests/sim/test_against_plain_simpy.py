"""An independent model in plain SimPy must agree with the kernel request by request."""

import random
from collections import defaultdict

import pytest
import simpy
from scenarios import answers, ideal

WORKERS = {"front": 6, "auth": 1, "left": 2, "right": 1}
LEAVES = ["auth", "left", "right"]
RANKS = {
    "fifo": lambda now, due: now,
    "lifo": lambda now, due: -now,
    "oldest-request": lambda now, due: due,
}


def plain_model(arrivals_ns, work_ns, rank):
    env = simpy.Environment()
    pools = {name: simpy.PriorityResource(env, count) for name, count in WORKERS.items()}
    latencies_ns = {}

    def call(name, number):
        with pools[name].request(priority=rank(env.now, arrivals_ns[number])) as worker:
            yield worker
            yield env.timeout(work_ns[number][name])
            if name == "front":
                yield env.process(call("auth", number))
                yield env.timeout(30_000)
                yield env.process(call("left", number)) & env.process(call("right", number))

    def request(number):
        yield env.timeout(arrivals_ns[number])
        yield env.process(call("front", number))
        latencies_ns[number] = env.now - arrivals_ns[number]

    for number in range(len(arrivals_ns)):
        env.process(request(number))
    env.run()
    return [latencies_ns[number] for number in range(len(arrivals_ns))]


@pytest.mark.parametrize("ordering", RANKS)
def test_handlers_with_given_times(ordering):
    stream = random.Random(7)
    arrivals_ns = sorted(stream.randrange(10**8) for _ in range(1000))
    work_ns = [{name: 1 + round(stream.expovariate(1 / 70_000)) for name in WORKERS} for _ in arrivals_ns]

    async def handler(ctx, payload):
        await ctx.work(f"{work_ns[ctx.request][ctx.function]}ns")
        if ctx.function == "front":
            await ctx.call("auth")
            await ctx.wait("30us")
            await ctx.gather(ctx.call("left"), ctx.call("right"))

    scenario = ideal(
        {name: {"handler": handler, "workers": count} for name, count in WORKERS.items()},
        load={"arrivals": "recorded", "times": [f"{time}ns" for time in arrivals_ns], "mix": {"front": 1}},
        runtime={"cores": 16},
        policies={"ordering": ordering},
    )
    simulated = [answer.latency_ns for answer in answers(scenario)[0]]
    assert simulated == plain_model(arrivals_ns, work_ns, RANKS[ordering])


@pytest.mark.parametrize("ordering", RANKS)
def test_steps_with_drawn_times(ordering):
    """The times are read off a run with no contention, so this also shows that a seed is the same work."""
    from tailtwin.policies import Ordering

    work_ns = defaultdict(dict)

    class Recorder(Ordering):
        def on_complete(self, call, now_ns):
            work_ns[call.request][call.function] = (
                20_000 if call.function == "front" else now_ns - call.started_ns
            )

    front = [{"work": "20us"}, {"call": "auth"}, {"wait": "30us"}, {"parallel": ["left", "right"]}]
    scenario = ideal(
        {"front": front} | {name: [{"work": "exp(70us)"}] for name in LEAVES},
        load={"rate": 10_000},
        duration="200ms",
        runtime={"cores": 64},
    )
    arrivals_ns = [answer.due_ns for answer in answers(scenario, {"policies.ordering": Recorder})[0]]
    limits = {f"functions.{name}.workers": count for name, count in WORKERS.items()}
    simulated = [
        answer.latency_ns for answer in answers(scenario, limits | {"policies.ordering": ordering})[0]
    ]
    assert len(simulated) > 1500
    assert simulated == plain_model(arrivals_ns, work_ns, RANKS[ordering])
