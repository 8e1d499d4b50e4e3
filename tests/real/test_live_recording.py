"""The live engine's recording has the simulator's attempts, and accounts for all of each request's time."""

import asyncio
from collections import Counter
from itertools import pairwise

import pytest
from scenarios import arriving

from tailtwin import Simulation
from tailtwin.model.critical_path import critical_path
from tailtwin.model.reading import deploy
from tailtwin.model.recording import OUTCOMES, STAGES, Leg
from tailtwin.real.run import Run


async def gathering(ctx, payload):
    await ctx.work("10us")
    await ctx.gather(ctx.call("leaf"), ctx.wait("exp(50us)"))


async def napping(ctx, payload):
    await asyncio.sleep(0.002)
    await ctx.work("1ms")


def scenario(functions, **runtime):
    """All arrive early, so that the backlog of a busy machine cannot grow and cut the run short."""
    load = arriving(*range(0, 20_000, 500), mix={next(iter(functions)): 1})
    tables = {"warmup": "0s", "duration": "150ms", "load": load, "runtime": {"cores": 1} | runtime}
    return tables | {"functions": functions}


BUSY = {
    "front": {
        "steps": [
            {"call": "leaf", "detach": True},
            {"parallel": ["flaky", "script", [{"wait": "30us"}, {"work": "40us"}]]},
            {"call": "leaf", "gateway": True},
        ]
    },
    "flaky": {"steps": [{"call": "leaf"}], "error_rate": 0.3, "retries": 2, "backoff": "100us"},
    "script": {"handler": gathering},
    "leaf": {"steps": [{"work": "exp(15us)"}], "workers": 2},
}


def recorded(tables):
    """The recording, once it has been checked to lose no time."""
    run = Run(deploy(tables), record=True)
    result, recording = run.run(), run.recording()
    assert len(recording.requests) == result.requests.offered
    calls = sum(function.calls for function in result.functions.values())
    assert len(recording.attempts) == calls
    assert (recording.legs["stages_ns"] >= 0).all()
    for request, latency_ns in zip(recording.requests["request"], recording.latencies_ns, strict=True):
        assert sum(piece.to_ns - piece.from_ns for piece in critical_path(recording, request)) == latency_ns
    return recording


def tree(recording):
    function_of = dict(recording.attempts[["id", "function"]].tolist())
    columns = recording.attempts[["parent", "request", "function", "retry", "detached", "outcome"]]
    return Counter((function_of.get(parent), *rest) for parent, *rest in columns.tolist())


@pytest.mark.parametrize("runtime", [{}, {"preset": "nightcore", "gateway_cap": 2}], ids=str)
def test_both_worlds_record_the_same_attempts(runtime):
    tables = scenario(BUSY, **runtime)
    simulation = Simulation(tables, record=True)
    simulation.run()
    recording = recorded(tables)
    assert tree(recording) == tree(simulation.recording())
    done = recording.attempts[recording.attempts["outcome"] == OUTCOMES.index("completed")]
    for before, after in pairwise(["sent", "dispatched", "started", "finished", "completed", "answered"]):
        assert (done[f"{before}_ns"] <= done[f"{after}_ns"]).all()


def test_attempts_that_time_out_in_a_queue_or_a_worker_are_recorded():
    slow = {"steps": [{"wait": "1s"}], "timeout": "20ms", "retries": 1, "workers": 1}
    attempts = recorded(scenario({"slow": slow})).attempts
    assert set(attempts["outcome"]) == {OUTCOMES.index("timed out")}
    assert (attempts["started_ns"] >= 0).any()


def test_work_after_a_librarys_wait_is_still_work():
    recording = recorded(scenario({"nap": {"handler": napping}}))
    runs = recording.legs[recording.legs["kind"] == Leg.RUN]
    assert runs["stages_ns"][:, STAGES.index("work")].sum() >= 1e6 * len(recording.requests)
