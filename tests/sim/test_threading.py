"""A mid-tier's eight threading models, and the policies that choose among them."""

import tomllib
from typing import ClassVar

import pytest
from scenarios import answers, arriving, ideal, latencies_us

import tailtwin
from tailtwin import InputError, PolicyError, Simulation, simulate
from tailtwin.model.reading import deploy
from tailtwin.policies import Threading
from tailtwin.policies.latency_table import read_table
from tailtwin.policies.thread_models import USUAL
from tailtwin.sim.training import at_load, row_of

FAN_OUT = {
    "front": [
        {"work": "10us"},
        {"repeat": 3, "together": True, "steps": [{"call": "leaf"}]},
        {"work": "5us"},
    ],
    "leaf": {"steps": [{"wait": "100us"}], "workers": 32},
}
TABLE = {
    "format": 1,
    "loads_rps": [100, 1000, 10_000],
    "p99_us": {
        "SIP1": [100, 300],
        "SDP1-4": [200, 200, 900],
        "SDB1-2": [300, 300],
        "SDB1-8": [400, 400, 400],
    },
}


def mid_tier(threading, functions=FAN_OUT, runtime=None, **tables):
    tables.setdefault("policies", {})["threading"] = threading
    runtime = {"preset": "mutune"} | (runtime or {})
    return ideal(functions, runtime=runtime, **tables)


def costly(threading, **tables):
    return mid_tier(threading, platform={"preset": "haswell"}, **tables)


class Restless(Threading):
    NAMES: ClassVar = ["SIP1", "SIP3", "SIB2", "SDB1-1", "SDP2-5", "AIP1-1", "AIB2-3", "ADB1-2-1", "ADP1-1-2"]

    def choose(self, now_ns):
        return self.random.choice(self.NAMES)


@pytest.mark.parametrize("model", USUAL)
def test_with_no_costs_every_model_takes_the_time_of_the_steps(model):
    assert latencies_us(mid_tier(model, load=arriving(0, 1000))) == [115, 115]


@pytest.mark.parametrize(
    ("threads", "expected_us"),
    [
        ("SIP1", [115, 230, 345]),
        ("SIB2", [115, 115, 230]),
        ("SDB1-2", [115, 115, 230]),
        ("AIB1-1", [115, 125, 135]),
        ("ADP1-3-1", [115, 120, 125]),
    ],
)
def test_a_synchronous_call_holds_its_thread_and_an_asynchronous_one_only_while_it_works(
    threads, expected_us
):
    assert sorted(latencies_us(mid_tier(threads, load=arriving(0, 0, 0)))) == expected_us


def test_the_ordering_policy_ranks_the_calls_that_wait_for_a_thread():
    scenario = mid_tier("SDB1-1", load=arriving(0, 1, 2), policies={"ordering": "lifo"})
    assert latencies_us(scenario) == [115, 344, 228]


def test_branches_of_a_synchronous_call_do_not_wait_for_each_other():
    branches = [[{"call": "leaf"}, {"call": "leaf"}], [{"wait": "150us"}]]
    functions = FAN_OUT | {"front": [{"parallel": branches}]}
    assert latencies_us(mid_tier("SIP1", functions, load=arriving(0))) == [200]


def test_a_poller_burns_a_core_and_saves_a_wake_up():
    load = {"arrivals": "constant", "rate": 50}
    polled, blocked = (simulate(costly(threads, load=load)) for threads in ("SIP1", "SIB1"))
    assert polled.cpu.busy_cores - blocked.cpu.busy_cores == pytest.approx(1, abs=0.05)
    assert polled.latency_us.p50 < blocked.latency_us.p50 - 100


def test_each_further_poller_delays_the_work():
    load, runtime = {"arrivals": "constant", "rate": 500}, {"cores": 64}
    medians = [
        simulate(costly(f"SIP{count}", load=load, runtime=runtime)).latency_us.p50 for count in (1, 4, 16)
    ]
    assert medians[0] + 50 < medians[1] < medians[2] - 200


def test_a_lone_poller_delays_nobody():
    load, platform = arriving(1000), {"preset": "ideal", "server_lock": "10us"}
    polled, blocked = (
        latencies_us(mid_tier(threads, load=load, platform=platform)) for threads in ("SDP1-1", "SDB1-1")
    )
    assert polled == blocked


def test_a_call_in_flight_is_finished_by_the_old_model_and_does_not_hold_up_the_new():
    class Later(Threading):
        interval_ns = 50_000
        name = "SIP1"

        def on_timer(self, now_ns):
            self.name = "SDB1-1"

        def choose(self, now_ns):
            return self.name

    heard, result = answers(mid_tier(Later, load=arriving(0, 60), duration="1ms"))
    assert [answer.latency_ns for answer in heard] == [115_000, 115_000]
    assert (result.threading.switches, result.threading.calls) == (1, {"SIP1": 1, "SDB1-1": 1})


async def gathering(ctx, payload):
    await ctx.work("5us")
    await ctx.gather(ctx.call("leaf"), ctx.wait("30us"), ctx.call("leaf"))
    await ctx.call("leaf", detach=True)


@pytest.mark.parametrize("platform", ["ideal", "published"])
@pytest.mark.parametrize(
    "runtime",
    [
        {},
        {"gateway": "remote", "nodes": 2},
        {"server": "rpc", "gateway": "remote"},
        {"internal_calls": "gateway"},
    ],
)
@pytest.mark.parametrize(
    "front",
    [
        {"handler": gathering},
        {"steps": FAN_OUT["front"], "timeout": "150us", "retries": 1},
        {"steps": [{"parallel": ["leaf", [{"work": "exp(50us)"}, {"wait": "exp(50us)"}, {"call": "leaf"}]]}]},
    ],
    ids=["handler", "timeouts", "branches"],
)
def test_switching_at_every_event_loses_no_request(platform, runtime, front):
    tables = {
        "load": {"rate": 2000, "mix": {"front": 1}},
        "duration": "200ms",
        "platform": {"preset": platform},
    }
    simulation = Simulation(mid_tier(Restless, FAN_OUT | {"front": front}, runtime | {"cores": 16}, **tables))
    result = simulation.run()
    assert result.threading.switches > 400
    assert (
        result.requests.completed + ("timeout" in front) * result.requests.failed == result.requests.offered
    )
    assert not simulation.in_flight


@pytest.mark.parametrize("threads", ["SIP1", "SDB1-4", "ADP1-2-1"])
def test_recording_a_mid_tier_changes_nothing_and_explains_its_latency(threads):
    scenario = costly(threads, load={"rate": 500}, duration="400ms")
    assert Simulation(scenario, record=True).run().latency_us == simulate(scenario).latency_us
    assert "front" in str(tailtwin.explain(scenario))


def test_a_table_is_read_along_straight_lines():
    choices = [(round(load_rps), str(threads)) for load_rps, threads in read_table(TABLE).choices()]
    assert choices == [(0, "SIP1"), (550, "SDP1-4"), (3250, "SDB1-8")]
    assert read_table(tomllib.loads(read_table(TABLE).to_toml())) == read_table(TABLE)


@pytest.mark.parametrize(
    ("policy", "calls"),
    [
        ("mutune", {"SIP1": 4, "SDB1-8": 96}),
        ("time-window", {"SIP1": 50, "SDB1-8": 50}),
        ("few-to-many", {"SDB1-2": 50, "SDB1-8": 50}),
    ],
)
def test_mutune_sees_a_crowd_at_its_fifth_arrival_and_its_rivals_after_a_window(policy, calls):
    functions = {"front": [{"work": "10us"}]}
    scenario = mid_tier({"use": policy, "table": TABLE}, functions, load=arriving(*range(0, 10_000, 100)))
    assert simulate(scenario).threading.calls == calls


def test_poll_interrupt_polls_only_while_its_active_threads_fit_the_cores():
    policy = {"use": "poll-interrupt", "network": 4}
    scenario = mid_tier(policy, runtime={"cores": 2}, load=arriving(0, 20, 40, 60))
    assert simulate(scenario).threading.calls == {"SIB4": 2, "SIP4": 2}


def test_adaptive_polls_in_the_calm_and_dispatches_a_crowd():
    steps = [
        {"rate": rate, "duration": length} for rate, length in [(100, "1s"), (60_000, "20ms"), (100, "1s")]
    ]
    load = {"arrivals": "stepped", "steps": steps, "even": True}
    result = simulate(mid_tier("adaptive", load=load, duration="2.02s"))
    assert result.threading.calls["SIP1"] > 190
    assert result.threading.calls["SDB1-8"] > 1000
    assert result.load_steps[1].latency_us.p90 == pytest.approx(115, rel=0.01)


def test_a_trained_table_is_saved_found_beside_its_scenario_and_kept_in_the_result(tmp_path):
    options = {"loads": [64, "80%"], "threads": ["SIP1", "sdb1-50"], "jobs": 1}
    training = tailtwin.train("hdsearch", **options)
    assert [choice.threads for choice in training.choices] == ["SIP1", "SDB1-50"]
    training.save(tmp_path / "table.toml")
    (tmp_path / "s.toml").write_text('application = "hdsearch"\npolicies.threading.table = "table.toml"\n')
    result = simulate(tmp_path / "s.toml", {"duration": "100ms"})
    result.save(tmp_path / "run.json")
    (tmp_path / "table.toml").unlink()
    assert simulate(tmp_path / "run.json").latency_us == result.latency_us


def test_a_fault_that_the_scenario_injects_is_no_part_of_its_training():
    def p99s_us(**tables):
        scenario = mid_tier("SIB1", runtime={"nodes": 2}, **tables)
        return tailtwin.train(scenario, loads=[1000], threads=["SIP1", "SIB4"], jobs=1).table.p99_us

    assert p99s_us(faults=[{"kind": "kill", "at": "10ms"}]) == p99s_us()


def test_a_stall_in_one_part_of_a_run_does_not_set_its_figure():
    def stalled(rate_rps):
        deployment = deploy(mid_tier("SIB1"))
        result = simulate(at_load(deployment, "SIB1", rate_rps, 1).scenario, {"load.arrivals": "constant"})
        result.over_time.p99_us[1] = 4000
        return result

    assert row_of([1000], stalled) == [pytest.approx(115, rel=0.01)]


def test_asynchronous_training_refuses_a_synchronous_model():
    with pytest.raises(InputError, match="must begin with A"):
        tailtwin.train("hdsearch", asynchronous=True, threads=["SIP1"])


def test_with_no_table_one_is_trained_first(monkeypatch):
    monkeypatch.setattr("tailtwin.sim.training.CALLS_PER_RUN", 1000)
    scenario = mid_tier("mutune", {"front": [{"work": "1ms"}]}, {"cores": 2}, load={"rate": 1500})
    result = simulate(scenario)
    assert not result.saturated
    assert result.scenario["policies"]["threading"]["table"]["p99_us"]["SIP1"]


def test_a_large_cluster_trains_the_table_of_a_small_one(monkeypatch):
    monkeypatch.setattr("tailtwin.sim.training.CALLS_PER_RUN", 1000)

    def table_for(nodes):
        scenario = mid_tier("mutune", {"front": [{"work": "1ms"}]}, {"cores": 2, "nodes": nodes})
        return simulate(scenario).scenario["policies"]["threading"]["table"]

    assert table_for(1000) == table_for(4)


@pytest.mark.parametrize(
    ("threading", "message"),
    [
        ("SDB1", "must give the sizes of network and workers"),
        ("SIP0", "network must be a whole number from 1 to 1,024"),
        ({"use": "SIP", "workers": 3}, "SIP has no pool of workers"),
        ("mutun", "did you mean 'mutune'"),
        ({"use": "mutune", "table": "gone.toml"}, "gone.toml: cannot be read"),
        ({"use": "mutune", "table": TABLE | {"loads_rps": [3, 2, 1]}}, "loads_rps must rise"),
        ({"use": "mutune", "table": TABLE | {"p99_us": {"SIP1": [1], "sip": [2]}}}, "two rows for SIP1"),
        ({"use": "mutune", "table": TABLE, "ring": 2.5}, "ring must be a whole number"),
        ({"use": "mutune", "table": TABLE | {"format": 2}}, "later release"),
        ({"use": "mutune", "table": TABLE, "asynchronous": True}, "no figure for a model that begins with A"),
    ],
)
def test_a_bad_policy_is_refused(threading, message):
    with pytest.raises(InputError, match=message):
        simulate(mid_tier(threading, load=arriving(0)))


def test_a_swap_changes_the_threads_of_the_mid_tier_alone():
    settings = {"policies.threading": "SIP1", "load.rate": 500, "warmup": "0s", "duration": "200ms"}
    result = simulate("hdsearch", settings | {"swaps": [{"at": "100ms", "threading": "ADB"}]})
    assert result.threading.calls == {"SIP1": 50, "ADB1-4-4": 50}


def test_a_threading_policy_needs_a_mid_tier_and_must_name_a_model():
    class Vague(Threading):
        def choose(self, now_ns):
            return "fast"

    with pytest.raises(InputError, match=r'policies.threading: .*preset = "mutune"'):
        simulate(ideal(FAN_OUT, policies={"threading": "SIP"}))
    with pytest.raises(PolicyError, match=r"Vague.choose\(\) returned 'fast'"):
        simulate(mid_tier(Vague, load=arriving(0)))
