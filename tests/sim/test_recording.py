import numpy as np
import pytest
from scenarios import US, arriving, ideal

from tailtwin import InputError, Simulation, simulate
from tailtwin.model.critical_path import breakdown, critical_path, median_and_tail
from tailtwin.model.reading import deploy
from tailtwin.model.recorder import Recorder
from tailtwin.model.recording import OUTCOMES
from tailtwin.sim import Environment
from tailtwin.sim.run import Run


def recorded(scenario, settings=None):
    simulation = Simulation(scenario, settings, record=True)
    return simulation.run(), simulation.recording()


def path_us(scenario, request=0):
    functions = breakdown(recorded(scenario)[1], np.array([request])).functions
    return {
        f"{name}.{stage}": time_us
        for name, stages in functions.items()
        for stage, time_us in stages.items()
        if time_us
    }


async def gathering(ctx, payload):
    await ctx.work("10us")
    await ctx.gather(ctx.call("leaf"), ctx.wait("exp(50us)"))


BUSY = {
    "warmup": "5ms",
    "duration": "60ms",
    "functions": {
        "front": {
            "steps": [
                {"work": "exp(20us)"},
                {"call": "leaf", "detach": True},
                {"parallel": ["flaky", "script", [{"wait": "30us"}, {"work": "40us"}]]},
                {"call": "leaf", "gateway": True},
            ]
        },
        "flaky": {"steps": [{"work": "exp(60us)"}, {"call": "leaf"}], "timeout": "400us", "retries": 2},
        "script": {"handler": gathering},
        "leaf": {"steps": [{"work": "exp(15us)"}], "workers": 2, "error_rate": 0.01},
    },
    "load": {"rate": 5000, "mix": {"front": 1}},
    "runtime": {"cores": 4},
}
SETUPS = [
    {},
    {"runtime.preset": "pyrosome"},
    {"runtime.preset": "pyrosome", "policies.placement": "work-stealing", "runtime.nodes": 2},
    {"platform.preset": "ideal"},
    {"runtime.waiting": "poll", "runtime.cores": 8, "runtime.pin": True},
    {"runtime.preset": "nightcore", "runtime.io_threads": 2, "runtime.nodes": 2},
    {"runtime.preset": "rpc", "load.rate": 1000, "runtime.cores": 16},
    {"runtime.preset": "rpc", "load.connections": 4, "load.arrivals": "constant"},
    {"runtime.preset": "nightcore", "runtime.gateway_cap": 2, "platform.preset": "ideal"},
]


@pytest.mark.parametrize("settings", SETUPS, ids=str)
def test_recording_changes_nothing_and_accounts_for_every_nanosecond(settings):
    result, recording = recorded(BUSY, settings)
    assert result == simulate(BUSY, settings)
    assert len(recording.requests) == result.requests.offered - result.requests.unfinished
    calls = sum(function.calls for function in result.functions.values())
    assert result.saturated or len(recording.attempts) == calls
    legs = recording.legs
    assert (legs["stages_ns"] >= 0).all()
    assert (legs["stages_ns"].sum(axis=1) == legs["to_ns"] - legs["from_ns"]).all()
    done = recording.attempts[recording.attempts["outcome"] == OUTCOMES.index("completed")]
    readings = ["sent", "received", "dispatched", "started", "finished", "completed", "answered"]
    assert (np.diff([done[f"{reading}_ns"] for reading in readings], axis=0) >= 0).all()
    for request, _, _, due_ns, answered_ns in recording.requests.tolist():
        path = critical_path(recording, request)
        assert [answered_ns] + [piece.from_ns for piece in path] == [piece.to_ns for piece in path] + [due_ns]


def test_only_the_slowest_branch_is_on_the_critical_path():
    functions = {
        "front": [{"work": "10us"}, {"parallel": ["quick", [{"wait": "30us"}, {"call": "slow"}]]}],
        "quick": [{"work": "50us"}],
        "slow": [{"work": "40us"}],
    }
    assert path_us(ideal(functions, load=arriving(0))) == {
        "front.work": 10,
        "front.wait": 30,
        "slow.work": 40,
    }


def test_an_answer_that_lies_ready_behind_the_callers_own_work_is_off_the_path():
    functions = {"front": [{"parallel": ["quick", [{"work": "1ms"}]]}], "quick": [{"work": "50us"}]}
    scenario = ideal(functions, load=arriving(0))
    assert path_us(scenario) == {"front.work": 1000}
    assert all(key.startswith("front.") for key in path_us(scenario | {"platform": {}}))


def test_waiting_for_a_worker_is_a_queue_and_waiting_for_a_core_a_run_queue():
    one_worker = ideal({"f": {"steps": [{"work": "100us"}], "workers": 1}}, load=arriving(0, 30))
    assert path_us(one_worker, 1) == {"f.queue": 70, "f.work": 100}
    one_core = ideal({"f": [{"work": "100us"}]}, load=arriving(0, 0), runtime={"cores": 1})
    assert path_us(one_core, 1) == {"f.run_queue": 100, "f.work": 100}


def test_each_cost_of_the_platform_lands_in_its_own_stage():
    costs = {"network": "40us", "pipe": {"send": "2us", "receive": "1us"}, "slice": "3ms", "wake_fast": "5us"}
    scenario = ideal({"f": [{"work": "100us"}]}, load=arriving(0), platform=costs)
    stages_us = path_us(scenario)
    assert (stages_us["f.network"], stages_us["f.channel"], stages_us["f.work"]) == (160, 6, 100)
    assert stages_us["f.wake_up"] == 15  # The engine wakes twice, and the worker once.


def test_a_retry_is_an_attempt_of_its_own_and_its_backoff_a_wait():
    function = {"steps": [{"wait": "1ms"}], "timeout": "100us", "retries": 1, "backoff": "20us"}
    scenario = ideal({"f": function}, load=arriving(0))
    attempts = recorded(scenario)[1].attempts
    assert attempts[["retry", "sent_ns", "received_ns", "answered_ns"]].tolist() == [
        (0, 0, 0, 100 * US),
        (1, 100 * US, 120 * US, 220 * US),
    ]
    assert path_us(scenario) == {"f.wait": 220}


def test_the_tail_of_a_queue_is_the_wait_that_theory_gives():
    queue = ideal(
        {"f": {"steps": [{"work": "exp(100us)"}], "workers": 1}}, load={"rate": 5000}, duration="10s"
    )
    median, tail = median_and_tail(recorded(queue)[1])
    # An M/M/1 sojourn is exponential, here with a mean of 200 us.
    assert median.latency_us == pytest.approx(200 * np.log(2), rel=0.05)
    assert tail.latency_us == pytest.approx(200 * (1 + np.log(100)), rel=0.1)
    assert tail.stages_us["queue"] > tail.stages_us["work"]


def test_a_full_recorder_keeps_a_fair_sample_of_whole_requests():
    chain = ideal({"a": [{"call": "b"}], "b": [{"work": "exp(10us)"}]}, load={"rate": 20_000})
    run = Run(deploy(chain), Environment(), recorder=Recorder(max_bytes=2**20))
    offered, recording = run.run().requests.offered, run.recording()
    assert recording.one_in >= 16
    assert len(recording.requests) == pytest.approx(offered / recording.one_in, rel=0.15)
    assert len(recording.attempts) == 2 * len(recording.requests)


def test_a_run_that_was_not_recorded_says_so():
    with pytest.raises(InputError, match="record=True"):
        Simulation(BUSY).recording()


def test_a_look_at_the_recording_on_the_way_changes_nothing():
    simulation = Simulation(BUSY, record=True)
    simulation.env.run(until=10_000_000)
    early = simulation.recording()
    simulation.run()
    whole, undisturbed = simulation.recording(), recorded(BUSY)[1]
    assert 0 < len(early.requests) < len(whole.requests)
    for table in ("requests", "attempts", "legs"):
        assert np.array_equal(getattr(whole, table), getattr(undisturbed, table))
        assert np.array_equal(getattr(whole, table), getattr(simulation.recording(), table))
