import pytest
from log_apps import application

import tailtwin

SHORT = {"warmup": "20ms", "duration": "100ms", "load.arrivals": "closed", "load.clients": 2}


def toured(**logbook):
    scenario = application("tour", "child", **logbook)
    scenario["functions"]["relay"] = {"steps": [{"append": "1KB", "tag": "step"}, {"call": "child"}]}
    return scenario


@pytest.mark.parametrize(
    ("run", "logbook", "settings"),
    [
        (tailtwin.simulate, {}, {}),
        (tailtwin.simulate, {"logs": 2, "index_replicas": 1}, {"runtime.nodes": 3, "policies.cut": "timers"}),
        (tailtwin.simulate, {"direct_reads": False}, {"runtime.preset": "nightcore"}),
        (tailtwin.measure, {}, {}),
    ],
    ids=["simulated", "simulated cluster", "simulated nightcore", "live"],
)
def test_every_call_of_the_log_does_the_same(run, logbook, settings):
    result = run(toured(**logbook), SHORT | {"warmup": "0s", "duration": "300ms"} | settings)
    assert not result.errors
    assert result.requests.completed == result.requests.offered > 0


def test_steps_append_and_read_and_the_cut_policy_shows_in_their_latency():
    steps = [
        {"repeat": 2, "steps": [{"append": "1KB"}]},
        {"parallel": [[{"read": "tail"}], [{"read": "head"}]]},
    ]
    scenario = {"functions": {"log": {"steps": steps}}, "logbook": {"storage_nodes": 3}, "load": {}}
    adaptive, timers = (
        tailtwin.simulate(scenario, SHORT | {"policies.cut": cut}).latency_us.p50
        for cut in ("adaptive", "timers")
    )
    assert 500 < adaptive < timers - 200
    swapped = tailtwin.simulate(scenario, SHORT | {"swaps": [{"at": "1ms", "cut": "timers"}]})
    assert swapped.latency_us.p50 > adaptive + 200


@pytest.mark.parametrize("name", ["retwis", "travel", "pipeline"])
def test_a_shipped_scenario_runs(name):
    result = tailtwin.simulate(name, {"duration": "200ms", "warmup": "0s"})
    assert not result.errors and result.requests.completed == result.requests.offered > 5


def test_the_simulator_finishes_a_workflow_that_died():
    runs = []

    async def flaky(ctx, payload):
        runs.append(await ctx.flow.start())
        await ctx.flow.write("counts", "n", await ctx.flow.read("counts", "n", 0) + 1)
        assert len(runs) > 1

    logbook = {"gc_interval": "5ms", "rerun_after": "10ms"}
    load = {"arrivals": "recorded", "times": ["1ms"]}
    scenario = {"functions": {"flaky": {"handler": flaky}}, "logbook": logbook, "load": load}
    simulation = tailtwin.Simulation(scenario, {"warmup": "0s", "duration": "100ms"})
    simulation.run()
    assert len(runs) == 2 and runs[0] == runs[1]
    assert simulation.log.cluster.database.read("default", "counts", "n") == "1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logbook": None}, r"needs a \[logbook\] table"),
        ({"logbook.segmnt": "1MB"}, "did you mean 'segment'"),
        ({"logbook.timeout": "0s"}, "at least 1ms"),
        ({"policies.cut": "timer"}, "did you mean 'timers'"),
        ({"runtime.nodes": 2, "logbook.storage_nodes": 0}, "at least 1"),
    ],
)
def test_bad_settings_are_refused(change, message):
    with pytest.raises(tailtwin.InputError, match=message):
        tailtwin.simulate(toured(), SHORT | change)
