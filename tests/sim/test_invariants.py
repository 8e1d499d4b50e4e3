"""What must hold for any application under any policy."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios import answers, ideal

from tailtwin import Simulation, simulate
from tailtwin.policies import BUILT_IN

NAMES = ["f0", "f1", "f2", "f3"]
TIMES = st.sampled_from(["0us", "7us", "exp(40us)", "lognormal(median=20us, p99=300us)", "pareto(10us, 1.5)"])


def steps(callees, leaves):
    kinds = [st.builds(dict, **{kind: TIMES}) for kind in leaves]
    if callees:
        call = {"call": st.sampled_from(callees)}
        options = {"detach": st.booleans(), "gateway": st.booleans(), "chance": st.just(0.5)}
        kinds.append(st.fixed_dictionaries(call, optional=options))

    def containers(inner):
        body = st.lists(inner, min_size=1, max_size=2)
        return st.one_of(
            st.builds(dict, parallel=st.lists(body, min_size=1, max_size=3)),
            st.builds(dict, choice=st.lists(st.builds(dict, steps=body), min_size=1, max_size=2)),
            st.builds(dict, repeat=st.just("uniform(0, 2)"), together=st.booleans(), steps=body),
            st.builds(dict, join=st.just("j"), count=st.just(2), steps=body),
        )

    return st.lists(st.recursive(st.one_of(kinds), containers, max_leaves=4), max_size=3)


@st.composite
def scenarios(draw):
    faults = {
        "workers": st.sampled_from([1, 3, {"min": 0, "max": 5}]),
        "timeout": st.sampled_from(["50us", "2ms"]),
        "retries": st.integers(0, 2),
        "backoff": st.just("30us"),
        "error_rate": st.just(0.1),
        "input_size": st.just("exp(2KB)"),
    }
    functions = {
        name: draw(
            st.fixed_dictionaries({"steps": steps(NAMES[index + 1 :], ["work", "wait"])}, optional=faults)
        )
        for index, name in enumerate(NAMES)
    }
    runtime = {
        "preset": st.sampled_from(["nightcore", "tailtwin", "pyrosome"]),
        "nodes": st.integers(1, 3),
        "cores": st.integers(3, 5),
        "io_threads": st.integers(1, 2),
        "pin": st.booleans(),
        "waiting": st.sampled_from(["block", "poll", "spin"]),
        "channel": st.sampled_from(["pipe", "ring", "tcp"]),
        "gateway": st.sampled_from(["remote", "local", "embedded"]),
        "grace": st.just("40us"),
        "gateway_cap": st.sampled_from([0, 2]),
        "internal_calls": st.sampled_from(["local", "gateway"]),
    }
    chosen = draw(st.fixed_dictionaries({}, optional=runtime))
    policies = {
        kind: draw(st.sampled_from(list(BUILT_IN[kind]))) for kind in ("balancer", "concurrency", "ordering")
    }
    if chosen.get("preset") == "pyrosome":
        chosen["pin"] = False
        placements, fusions = map(
            st.sampled_from, (list(BUILT_IN["placement"]), ["never", "always", "adaptive"])
        )
        policies["placement"] = {"use": draw(placements), "fuse": draw(fusions)}
    noisy = {
        "hyperthreads": True,
        "stalls_per_second": 100,
        "stall": "exp(1ms)",
        "timer_overshoot": "exp(5us)",
    }
    return {
        "seed": draw(st.integers(0, 1000)),
        "warmup": "2ms",
        "duration": "30ms",
        "functions": functions,
        "load": {"rate": draw(st.sampled_from([1000, 8000])), "mix": {"f0": 3, "f1": 1}},
        "runtime": chosen,
        "platform": draw(st.sampled_from([{"preset": "ideal"}, {}, noisy])),
        "policies": policies,
    }


@given(scenarios())
@settings(max_examples=300)
def test_no_request_is_lost(scenario):
    heard, result = answers(scenario)
    requests, outcomes = result.requests, [answer.outcome for answer in heard if answer.measured]
    assert len({answer.request for answer in heard}) == len(heard)
    assert [outcomes.count(name) for name in ("completed", "failed", "shed")] == [
        requests.completed,
        requests.failed,
        requests.shed,
    ]
    assert len(outcomes) + requests.unfinished == requests.offered
    assert result.deadlock is None
    assert result.saturated or not requests.unfinished


@given(scenarios())
def test_a_seed_gives_the_same_result_bit_for_bit(scenario):
    assert simulate(scenario).to_json() == simulate(scenario).to_json()


@st.composite
def busy_scenarios(draw):
    """Leaves that only work, so that each running call of one is a thread that wants a core."""
    leaves = {
        name: {"steps": [{"work": draw(TIMES)}], "workers": draw(st.integers(1, 4))} for name in NAMES[1:]
    }
    return ideal(
        {"f0": [{"call": "f1"}, *draw(steps(NAMES[1:], ["wait"]))], **leaves},
        seed=draw(st.integers(0, 1000)),
        duration="5ms",
        load={"rate": 20_000, "mix": {"f0": 1}},
        runtime={"cores": draw(st.integers(1, 4))},
        policies={"ordering": draw(st.sampled_from(list(BUILT_IN["ordering"])))},
    )


@given(busy_scenarios())
def test_on_the_ideal_platform_no_core_idles_beside_work_that_it_may_take(scenario):
    simulation = Simulation(scenario)
    env, cores = simulation.env, scenario["runtime"]["cores"]
    pools = [simulation.nodes[0].view.pools[name] for name in NAMES[1:]]
    owed_ns = 0
    while env.now < 5_000_000:
        if (span_ns := env.peek() - env.now) > 0:
            assert all(pool.running == pool.max_workers for pool in pools if pool.queued)
            owed_ns += span_ns * min(cores, sum(pool.running for pool in pools))
        env.step()
    assert simulation.run().cpu.busy_cores * 5_000_000 == pytest.approx(owed_ns)
