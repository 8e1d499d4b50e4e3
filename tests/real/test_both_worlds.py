"""Each test here runs in the simulator and on the live engine. None holds a live time to an upper bound."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from live import PRESETS, application, post
from scenarios import arriving

import tailtwin
from tailtwin.model.tables import merged
from tailtwin.policies import Ordering

both_worlds = pytest.mark.parametrize("run", [tailtwin.simulate, tailtwin.measure], ids=["simulated", "live"])


def small(functions, **tables):
    functions = {
        name: {"steps": body} if isinstance(body, list) else body for name, body in functions.items()
    }
    base = {"warmup": "20ms", "duration": "200ms", "load": {"rate": 1000}, "runtime": {"cores": 1}}
    if "arrivals" in tables.get("load", {}):
        base |= {"load": {}}
    return merged(base | {"functions": functions}, tables)


def counts(result):
    by_function = {name: (f.calls, f.failed, f.timed_out, f.shed) for name, f in result.functions.items()}
    by_kind = {name: kind.completed for name, kind in result.request_kinds.items()}
    return result.requests, result.calls, by_function, by_kind, result.saturated


async def gambler(ctx, payload):
    async def branch():
        if ctx.random() < 0.5:
            assert len(await ctx.call("leaf")) == 2000

    await ctx.work("exp(5us)")
    await ctx.gather(branch(), branch(), ctx.wait("exp(50us)"))
    if ctx.random() < 0.3:
        await ctx.call("flaky", b"x", detach=True)


EVERY_STEP = {
    "front": [
        {"work": "exp(10us)"},
        {"parallel": ["meet", [{"wait": "exp(100us)"}, {"call": "meet"}]]},
        {"choice": [{"weight": 2, "call": "gambler"}, {"steps": [{"call": "leaf", "gateway": True}]}]},
        {"repeat": "geometric(1.5)", "steps": [{"call": "leaf"}], "together": True},
        {"call": "leaf", "detach": True, "chance": 0.5},
        {"call": "flaky"},
    ],
    "meet": [{"join": "both", "count": 2, "steps": [{"call": "leaf"}]}],
    "gambler": {"handler": gambler},
    "leaf": {"steps": [{"work": "5us"}], "input_size": "exp(1KB)", "output_size": "2000B"},
    "flaky": {"steps": [], "error_rate": 0.4, "retries": 1, "backoff": "1ms"},
}


@pytest.mark.parametrize(
    "tables",
    [
        {"runtime": {"preset": "tailtwin"}},
        {"runtime": {"preset": "nightcore", "workers": 4}, "load": {"arrivals": "bursty", "rate": 800}},
        {
            "runtime": {"nodes": 2, "internal_calls": "gateway", "gateway_cap": 2},
            # On a busy host a call takes milliseconds, and two at a time cannot carry 900 a second.
            # The last step lets that backlog drain.
            "load": {
                "arrivals": "stepped",
                "steps": [{"rate": r, "duration": "100ms"} for r in (200, 900, 0)],
            },
            "duration": "300ms",
        },
        {"groups": {"a": {"services": ["front", "meet"]}, "b": {"services": ["gambler", "leaf", "flaky"]}}},
    ],
    ids=["tailtwin", "nightcore", "two nodes", "two groups"],
)
def test_both_worlds_do_the_very_same_work(tables):
    scenario = merged(small(EVERY_STEP, **tables), {"requests": {"pair": {"calls": ["meet", "meet"]}}})
    scenario["load"]["mix"] = {"front": 3, "pair": 1}
    runs = (tailtwin.measure(scenario, scale_to_host=True) for _ in range(5))
    measured = next(
        run for run in runs if not run.saturated
    )  # A stall of the host can cut so short a run off.
    simulated = tailtwin.simulate(measured.scenario)
    assert counts(measured)[:4] == counts(simulated)[:4]
    assert (measured.source, measured.errors) == ("measured", {})
    assert measured.requests.failed and measured.functions["gambler"].calls
    assert measured.to_dict().keys() == simulated.to_dict().keys()
    assert measured.measurement.generator_late_us.p50 > 0


@both_worlds
def test_work_uses_the_core_and_a_wait_does_not(run):
    functions = {"works": [{"work": "5ms"}], "waits": [{"wait": "20ms"}]}
    functions["f"] = [{"parallel": ["works", "works", "waits"]}]
    result = run(small(functions, warmup="0s", load=arriving(*range(0, 160_000, 20_000))))
    assert result.functions["waits"].latency_us.p50 >= 20_000 * 0.99
    assert result.functions["works"].latency_us.mean >= 7_500 * 0.99


@both_worlds
def test_a_timeout_fails_the_request_after_its_retries(run):
    functions = {"f": [{"call": "slow"}], "slow": {"steps": [{"wait": "5s"}], "timeout": "5ms", "retries": 2}}
    result = run(small(functions, warmup="0s", load=arriving(0, 1000)))
    assert (result.requests.failed, result.functions["slow"].timed_out, result.functions["f"].failed) == (
        2,
        6,
        2,
    )


@both_worlds
def test_a_users_policy_sheds_and_the_request_counts_as_shed(run):
    class OddOut(Ordering):
        def shed(self, call, now_ns):
            return call.parent == "f" and call.request % 2 == 1

    scenario = small({"f": [{"call": "g"}], "g": []}, warmup="0s", load=arriving(*range(10)))
    result = run(scenario, {"policies.ordering": OddOut})
    assert (result.requests.completed, result.requests.shed, result.requests.failed) == (5, 5, 0)


@both_worlds
def test_a_policy_that_raises_is_reported(run):
    class Faulty(Ordering):
        def rank(self, call, now_ns):
            return 1 / 0

    with pytest.raises(tailtwin.PolicyError, match="ZeroDivisionError"):
        run(small({"f": []}), {"policies.ordering": Faulty})


@both_worlds
def test_a_handler_that_raises_is_reported(run):
    def f(ctx, payload):
        raise KeyError("lost")

    result = run(small({"f": {"handler": f}}))
    assert result.requests.failed == result.requests.offered > 0
    assert "KeyError: 'lost'" in result.errors["f"]


@both_worlds
def test_overload_is_marked_saturated(run):
    result = run(small({"f": [{"work": "3ms"}]}))
    assert result.saturated and result.requests.unfinished > 0


@both_worlds
@pytest.mark.parametrize("groups", [{}, {"one": {"services": ["A"]}, "other": {"services": ["B"]}}])
def test_pools_that_wait_for_each_other_are_named(run, groups):
    functions = {
        "a": {"service": "A", "workers": 1, "steps": [{"call": "b"}]},
        "b": {"service": "B", "workers": 1, "steps": [{"call": "a_again"}]},
        "a_again": {"service": "A", "steps": []},
    }
    result = run(small(functions, warmup="0s", load=arriving(0), groups=groups))
    assert result.deadlock in (["A", "B", "A"], ["B", "A", "B"])
    assert (result.saturated, result.requests.unfinished) == (True, 1)


@both_worlds
def test_a_cycle_that_a_timeout_breaks_is_no_deadlock(run):
    functions = {
        "a": {"workers": 1, "steps": [{"call": "again"}]},
        "again": {"service": "a", "steps": [], "timeout": "900ms"},
    }
    result = run(small(functions, warmup="0s", load=arriving(0)))
    assert (result.deadlock, result.requests.failed) == (None, 1)


@both_worlds
def test_a_closed_loop_keeps_its_clients_busy(run):
    result = run(small({"f": [{"wait": "10ms"}]}, load={"arrivals": "closed", "clients": 3}, warmup="0s"))
    assert 3 <= result.requests.completed == result.requests.offered <= 60


def test_a_scenario_that_needs_more_cores_is_refused_or_scaled(cli):
    settings = ["--set", "runtime.cores=1024", "--set", "duration=100ms", "--set", "warmup=0s"]
    refused = cli("measure", "w1", *settings)
    assert (refused.returncode, "--scale-to-host" in refused.stderr) == (2, True)
    result = json.loads(cli("measure", "w1", *settings, "--scale-to-host", "--json").stdout)
    assert result["measurement"]["scaled_by"] == result["cpu"]["cores"] / 1024
    assert result["rate_rps"] == 64_000 * result["measurement"]["scaled_by"]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_fresh_dispatcher_that_is_told_the_same_decides_the_same(preset):
    class Lottery(Ordering):
        def rank(self, call, now_ns):
            return self.random.random()

    hangs = {"timeout": "5ms", "retries": 1}
    scenario = application("relay", "crash", echo={"workers": 2}, forever=hangs, runtime={"preset": preset})
    scenario["policies"] = {"ordering": Lottery, "concurrency": "aimd"}
    with tailtwin.serve(scenario, transcribe=True) as server, ThreadPoolExecutor(8) as clients:
        list(clients.map(lambda name: post(server, name), ["crash", *(["relay"] * 30 + ["forever"]) * 5]))
        (transcript,) = server.transcripts()
    assert transcript.replay(server.deployment).decisions == transcript.decisions
    kinds = {order[0] for orders in transcript.decisions for order in orders}
    assert kinds >= {"start", "answer", "retry", "launch", "cancel"}


def test_both_worlds_put_the_same_requests_in_each_step_and_window():
    steps = [{"rate": 200, "duration": "200ms"}, {"rate": 2000, "duration": "100ms"}]
    scenario = {
        "functions": {"f": {"steps": [{"work": "20us"}]}},
        "load": {"arrivals": "stepped", "steps": steps},
        "runtime": {"cores": 1},
        "warmup": "50ms",
        "duration": "300ms",
    }
    simulated, measured = tailtwin.simulate(scenario), tailtwin.measure(scenario)
    assert measured.over_time.offered_rps == simulated.over_time.offered_rps
    assert [step.offered_rps for step in measured.load_steps] == [
        step.offered_rps for step in simulated.load_steps
    ]
    assert all(step.latency_us.p50 >= 20 and step.busy_cores > 0 for step in measured.load_steps)
