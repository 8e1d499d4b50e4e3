"""The per-core runtime in the simulator, on cases small enough to work out by hand."""

import pytest
from scenarios import answers, arriving, ideal, latencies_us

from tailtwin import InputError, PolicyError, simulate
from tailtwin.policies import BUILT_IN, Placement

FAN_OUT = {"front": [{"parallel": ["leaf"] * 4}], "leaf": [{"work": "100us"}]}
SHORT_AND_LONG = {"short": [{"work": "10us"}], "long": [{"work": "1ms"}]}


def per_core(functions, cores, placement="earliest-idle", **tables):
    runtime = {"preset": "pyrosome", "cores": cores} | tables.pop("runtime", {})
    return ideal(
        functions, runtime=runtime, policies={"placement": placement} | tables.pop("policies", {}), **tables
    )


def cores_used(placement, functions, mix):
    """The cores that began each function's calls, once its time was known."""
    used = {name: set() for name in functions}

    class Watched(BUILT_IN["placement"][placement]):
        def on_start(self, call, now_ns):
            if now_ns > 100_000_000:
                used[call.function].add(self.core.index)

    chosen = {"use": Watched, "threshold": "500us"}
    simulate(per_core(functions, 4, chosen, load={"rate": 30_000, "mix": mix}, duration="300ms"))
    return used


@pytest.mark.parametrize("placement", BUILT_IN["placement"])
def test_a_fan_out_spreads_over_idle_cores(placement):
    runtime = {"dispatcher_cores": 5}
    assert latencies_us(per_core(FAN_OUT, 5, placement, load=arriving(0), runtime=runtime)) == [100]


def test_a_task_runs_to_completion_and_a_continuation_queues_behind_it():
    functions = {"f": [{"work": "10us"}, {"wait": "5us"}, {"work": "10us"}]}
    # The second call begins at 10, and holds the core past the end of the first one's wait.
    assert latencies_us(per_core(functions, 1, load=arriving(0, 1))) == [30, 39]


def test_a_caller_that_waits_holds_no_worker():
    functions = {"f": {"steps": [{"wait": "100us"}], "workers": 1}}
    assert latencies_us(per_core(functions, 1, load=arriving(0, 1, 2))) == [100] * 3


@pytest.mark.parametrize("fuse", ["always", ["front"]])
def test_a_fused_request_runs_on_one_core_from_end_to_end(fuse):
    scenario = per_core(FAN_OUT, 1, {"use": "earliest-idle", "fuse": fuse}, load=arriving(0, 1))
    assert latencies_us(scenario) == [400, 799]
    assert latencies_us(scenario, {"runtime.cores": 8}) == [400, 400]


def test_the_papers_rule_fuses_a_chain_under_load_and_leaves_an_idle_fan_out_parallel():
    def mean_us(scenario, rate, fuse):
        settings = {"load.rate": rate, "policies.placement.fuse": fuse, "duration": "20s"}
        return simulate(scenario, settings).latency_us.mean

    assert mean_us("pyrosome-chain", 125, "adaptive") < 0.8 * mean_us("pyrosome-chain", 125, "never")
    assert mean_us("pyrosome-fan-out", 10, "adaptive") == mean_us("pyrosome-fan-out", 10, "never") < 20_000


def test_partitions_learn_what_is_long_and_keep_it_off_the_dispatchers():
    mix = {"short": 20, "long": 1}
    assert cores_used("soft-partition", SHORT_AND_LONG, mix) == {"short": {0, 1, 2, 3}, "long": {2, 3}}
    assert cores_used("hard-partition", SHORT_AND_LONG, mix) == {"short": {0, 1}, "long": {2, 3}}


def test_an_ordering_policy_orders_each_cores_queue():
    begun = []

    class Watched(Placement):
        def on_start(self, call, now_ns):
            begun.append(call.function)

    functions = {"front": [{"parallel": ["long", "short"]}], **SHORT_AND_LONG}
    simulate(per_core(functions, 1, Watched, load=arriving(0, 5000), policies={"ordering": "shortest-first"}))
    assert begun == ["front", "long", "short", "front", "short", "long"]


def test_codel_sheds_from_a_cores_queue():
    overload = per_core(
        SHORT_AND_LONG, 1, load={"rate": 1500, "mix": {"long": 1}}, policies={"ordering": "codel"}
    )
    result = simulate(overload)
    assert result.requests.shed > 300
    assert result.latency_us.p50 < 20_000


def test_a_call_that_times_out_in_a_queue_never_runs():
    functions = {
        "front": [{"parallel": ["leaf"] * 3}],
        "leaf": {"steps": [{"work": "100us"}], "timeout": "50us"},
    }
    [answer], result = answers(per_core(functions, 1, load=arriving(0)))
    assert (answer.outcome, result.functions["leaf"].timed_out) == ("failed", 3)
    assert result.cpu.busy_cores == pytest.approx(100e-6)


def test_a_users_placement_sees_the_cores_and_is_checked():
    class Last(Placement):
        def place(self, call, cores, now_ns):
            return cores[-1]

    class Lost(Placement):
        def place(self, call, cores, now_ns):
            return len(cores)

    assert latencies_us(per_core(FAN_OUT, 8, Last, load=arriving(0))) == [400]
    with pytest.raises(PolicyError, match="one of the cores"):
        simulate(per_core(FAN_OUT, 8, Lost, load=arriving(0)))


def test_a_swap_changes_every_cores_policy_and_keeps_what_is_queued():
    swaps = [{"at": "500us", "placement": {"use": "random", "fuse": "always"}}]
    assert latencies_us(per_core(FAN_OUT, 8, load=arriving(0, 1000), swaps=swaps)) == [100, 400]
    swaps = [
        {"at": f"{at}ms", "placement": name, "ordering": "lifo"}
        for at, name in enumerate(BUILT_IN["placement"])
    ]
    result = simulate(
        per_core(FAN_OUT, 16, load={"rate": 35_000}, swaps=swaps[:3] + swaps[4:], duration="8ms")
    )
    assert result.requests.completed == result.requests.offered


def test_each_service_has_a_store_of_its_own_and_a_stale_write_is_refused():
    seen = []

    async def add(ctx, payload):
        count, version = await ctx.db_get("count")
        await ctx.work("10us")
        seen.append((count, await ctx.db_set("count", (count or 0) + 1, version)))
        await ctx.call("other")

    async def other(ctx, payload):
        assert await ctx.db_get("count") == (None, 0)

    functions = {"add": {"handler": add}, "other": {"handler": other}}
    scenario = per_core(functions, 4, load=arriving(0, 1, 100, mix={"add": 1}))
    assert simulate(scenario).requests.completed == 3
    assert seen == [(None, True), (None, False), (1, True)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"runtime.dispatcher_cores": 9}, "is above cores"),
        ({"runtime.preset": "nightcore"}, "policies.placement: it places calls on executors"),
        ({"policies.placement.fuse": "often"}, "fuse must be"),
        ({"policies.placement.fuse": ["frnt"]}, "front"),
        ({"policies.scaler": "kubernetes"}, "runtime.max_nodes"),
    ],
)
def test_what_makes_no_sense_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(per_core(FAN_OUT, 8, load=arriving(0)), settings)
