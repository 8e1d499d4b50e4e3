"""The steps that are fitted to sound traces, and the file that they are written to."""

import json
import tomllib

import numpy as np
import pytest
from jaeger_samples import imported, record, span, steps

from tailtwin.model.distributions import counts, times
from tailtwin.model.reading import deploy, load_scenario
from tailtwin.model.units import SECOND
from tailtwin.traces import fitting
from tailtwin.traces.amounts import MAX_POINTS, TOLERANCE, written_chance, written_counts, written_times


def work(time_us):
    return {"work": f"{time_us}us"}


def wait(time_us):
    return {"wait": f"{time_us}us"}


def call(name, **keys):
    return {"call": name, **keys}


def client(start, end, *children):
    return span("a:send", start, end, *children, kind="client")


STORIES = {
    "a client and server pair is one hop": (
        [client(10, 90, span("b", 30, 60, kind="server"))],
        [work(10), wait(50), call("b"), work(10)],
    ),
    "a client span alone is a wait": ([client(10, 90)], [work(10), wait(80), work(10)]),
    "a name can mark a client span": ([span("a:get_client", 10, 100)], [work(10), wait(90)]),
    "a recorded kind outranks the name": ([span("a:get_client", 10, 90, kind="internal")], [work(100)]),
    "nested client spans are one hop": (
        [client(0, 100, client(10, 90, span("b", 30, 60)))],
        [wait(70), call("b")],
    ),
    "one client span may carry a retry": (
        [client(0, 100, span("b", 10, 30), span("b", 60, 90))],
        [wait(10), call("b"), wait(40), call("b")],
    ),
    "inner spans are inlined": (
        [span("a:outer", 5, 95, span("a:parse", 10, 20), span("b", 30, 60))],
        [work(30), call("b"), work(40)],
    ),
    "overlapping siblings are parallel, each with its own start": (
        [span("b", 10, 60), span("c", 25, 80), span("d", 90, 100)],
        [work(10), {"parallel": ["b", [wait(15), call("c")]]}, work(10), call("d")],
    ),
    "a branch may be a sequence": (
        [span("b", 0, 100), span("c", 10, 40), span("d", 50, 90)],
        [{"parallel": ["b", [wait(10), call("c"), wait(10), call("d")]]}],
    ),
    "an inner span beside a call is still work": (
        [span("b", 0, 100), span("a:hash", 10, 40)],
        [{"parallel": ["b", [wait(10), work(30)]]}],
    ),
    "a childless inner span adopts what it covers": (
        [span("a:wrapper", 10, 90), span("b", 30, 60)],
        [work(30), call("b"), work(40)],
    ),
    "a childless client span adopts what it covers": (
        [client(0, 100), span("b", 30, 60)],
        [wait(70), call("b")],
    ),
    "a child that overruns a little is waited for": ([span("b", 50, 110)], [work(40), call("b")]),
    "a child that lies mostly outside is not": (
        [span("b", 90, 300)],
        [work(90), call("b", detach=True), work(10)],
    ),
    "nor is one that follows": (
        [span("a:later", 40, 60, follows=True)],
        [work(40), call("a_later", detach=True), work(60)],
    ),
    "nor is a consumer": (
        [span("a:put", 0, 30, span("b", 10, 20, kind="consumer"), kind="producer")],
        [wait(30), call("b", detach=True), work(70)],
    ),
    "nor is a hop whose client span outlives the call": (
        [client(100, 300, span("b", 150, 250))],
        [work(100), call("b", detach=True)],
    ),
    "calls in a row are a repeat": (
        [span("b", at, at + 20) for at in range(0, 100, 20)],
        [{"repeat": 5, "steps": [call("b")]}],
    ),
    "a round may have several steps": (
        [step for at in range(0, 100, 25) for step in (client(at, at + 10), span("b", at + 15, at + 25))],
        [{"repeat": 4, "steps": [wait(10), work(5), call("b")]}],
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_one_trace(tmp_path, story):
    children, expected = STORIES[story]
    assert steps(imported(tmp_path, span("a", 0, 100, *children)), "a") == expected


def calling(*names):
    """A request that calls each of `names` in turn, and takes no time of its own."""
    return span(
        "a", 0, 10 * len(names), *[span(name, 10 * at, 10 * at + 10) for at, name in enumerate(names)]
    )


def test_a_step_that_some_calls_skip_has_a_chance(tmp_path):
    result = imported(tmp_path, *[calling("b", "d")] * 3, calling("b", "c", "d"))
    assert steps(result, "a") == [call("b"), call("c", chance=0.25), call("d")]


def test_different_shapes_are_a_choice(tmp_path):
    result = imported(tmp_path, *[calling("b")] * 3, calling("c", "d"))
    options = [{"weight": 3, "steps": [call("b")]}, {"weight": 1, "steps": [call("c"), call("d")]}]
    assert steps(result, "a") == [{"choice": options}]


def test_many_shapes_merge(tmp_path):
    subsets = [[name for bit, name in enumerate("bcdefg") if mask >> bit & 1] for mask in range(64)]
    result = imported(tmp_path, *[calling(*names) for names in subsets])
    assert steps(result, "a") == [call(name, chance=0.5) for name in "bcdefg"]


def test_many_rare_callees_are_one_choice(tmp_path):
    result = imported(tmp_path, *[calling("b", f"shard{at}") for at in range(100)], steps_only=True)
    first, second = steps(result, "a")
    assert (first, len(second["choice"])) == (call("b"), 100)


def test_calls_that_take_turns_in_any_order_are_a_sequence(tmp_path):
    result = imported(tmp_path, *[calling("b", "c")] * 3, *[calling("c", "b")] * 2)
    assert steps(result, "a") == [call("b"), call("c")]


def test_branches_that_sometimes_miss_each_other_are_still_parallel(tmp_path):
    overlapping = span("a", 0, 20, span("b", 0, 20), span("c", 10, 20))
    result = imported(tmp_path, overlapping, calling("b", "c"))
    assert steps(result, "a") == [{"parallel": ["b", [wait(10), call("c")]]}]


def test_a_repeat_keeps_its_counts(tmp_path):
    result = imported(tmp_path, calling("b"), *[calling(*"b" * 7)] * 2)
    assert steps(result, "a") == [{"repeat": "mixture(1: 1, 2: 7)", "steps": [call("b")]}]


def test_rounds_that_are_slow_together_stay_together(tmp_path):
    def request(pace):
        return span("a", 0, 50 * pace, *[client(10 * at * pace, 10 * (at + 1) * pace) for at in range(5)])

    (step,) = steps(imported(tmp_path, *[request(1)] * 30, *[request(20)] * 10), "a")
    assert step["choice"] == [
        {"weight": 30, "steps": [{"repeat": 5, "steps": [wait(10)]}]},
        {"weight": 10, "steps": [{"repeat": 5, "steps": [wait(200)]}]},
    ]


def test_steps_that_are_slow_together_stay_together(tmp_path):
    def request(pace):
        return span("a", 0, 30 * pace, client(10 * pace, 20 * pace))

    (step,) = steps(imported(tmp_path, *[request(1)] * 30, *[request(20)] * 10), "a")
    assert step["choice"] == [
        {"weight": 30, "steps": [work(10), wait(10), work(10)]},
        {"weight": 10, "steps": [work(200), wait(200), work(200)]},
    ]


def test_a_recursion_of_fixed_depth_keeps_its_depth(tmp_path):
    result = imported(tmp_path, span("a", 0, 30, span("b", 0, 30, span("a", 0, 30))))
    assert [steps(result, name) for name in ("a", "b", "a_level2")] == [
        [call("b")],
        [call("a_level2")],
        [work(30)],
    ]


def test_the_mix_the_rate_and_the_defaults(tmp_path):
    result = imported(tmp_path, *[span("a:get", 0, 9000)] * 3, span("a:put", 0, 1000), every_us=20_000)
    assert result.scenario["load"] == {"arrivals": "poisson", "rate": 50, "mix": {"a_get": 3, "a_put": 1}}
    assert result.scenario["runtime"] == {"nodes": 1, "cores": 8}
    assert all(
        function.keys() == {"steps", "cpu_share"} for function in result.scenario["functions"].values()
    )
    assert deploy(result.scenario).duration_ns == 100 * SECOND
    assert json.loads(result.to_json())["recorded_latency_us"]["p50"] == 9000


@pytest.mark.parametrize(
    ("duration_us", "every_us", "warning"),
    [
        (100, 0, "the traces give no rate"),
        (10**4, 1000, "of 32 cores"),
        (10**7, 1000, "overloads them"),
        (100, 10**7, "raise duration"),
    ],
)
def test_a_doubtful_load_is_pointed_out(tmp_path, duration_us, every_us, warning):
    assert warning in str(imported(tmp_path, *[span("a", 0, duration_us)] * 3, every_us=every_us))


def test_the_file_is_the_scenario_and_says_what_is_assumed(tmp_path):
    result = imported(tmp_path, span("a", 0, 100, client(10, 90)))
    assert load_scenario(tmp_path / "app.toml") == load_scenario(result.scenario)
    for text in (str(result), (tmp_path / "app.toml").read_text()):
        assert "Assumed: own time outside client spans is all work" in text


def test_ids_in_a_path_do_not_make_functions(tmp_path):
    result = imported(tmp_path, span("a:GET /v2/users/42", 0, 9), span("a:GET /v2/users/7?full=1", 0, 9))
    assert (result.mix, result.repairs) == ({"a_GET_v2_users_id": 2}, {"id_in_operation": 2})


def test_names_stay_text(tmp_path):
    names = [
        "x.y",
        "x y",
        "x_y_2",
        '"]\n[policies]\nordering = "evil.py:E"\n#',
        "\x1b[2J\0\x7f\\",
        "café",
        "#",
    ]
    traces = [[record(1, None, name, 0, 9), record(2, 1, f"{name}:{name}", 2, 9, "client")] for name in names]
    result = imported(tmp_path, *traces)
    written = (tmp_path / "app.toml").read_text()
    assert tomllib.loads(written) == result.scenario | {"tape": "app.calls.npz"}
    assert result.scenario.keys() == {"duration", "warmup", "tape", "runtime", "load", "functions"}
    assert len(result.mix) == len(names) and "café" in result.mix
    assert not any("." in name for name in result.mix)
    assert (written + str(result)).replace("\n", "").isprintable()


RANDOM = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("times_ns", "family"),
    [
        (RANDOM.normal(50_000, 500, 1000), "50us"),
        (RANDOM.lognormal(11, 0.5, 5000), "lognormal("),
        (RANDOM.exponential(50_000, 1000), "empirical("),
        (RANDOM.pareto(1.5, 5000) * 50_000, "empirical("),
        (np.concatenate([RANDOM.normal(1e4, 1e3, 700), RANDOM.normal(5e6, 1e6, 300)]), "empirical("),
    ],
)
def test_times_are_short_and_keep_their_mean(times_ns, family):
    written = written_times(times_ns)
    assert written.startswith(family) and written.count("=") <= MAX_POINTS
    assert times(written).mean == pytest.approx(times_ns.mean(), rel=1.5 * TOLERANCE)


def test_counts_and_chances_never_gain_calls():
    recorded = [at * at // 50 for at in range(300)]
    assert counts(written_counts(recorded)).mean == pytest.approx(np.mean(recorded))
    assert [written_chance(*share) for share in [(2, 3), (1, 3000), (9999, 10_000)]] == [
        0.666,
        0.000333,
        0.9999,
    ]


def test_a_call_that_takes_one_of_many_routes_takes_just_one(tmp_path):
    result = imported(tmp_path, *[calling("auth", f"route{at}") for at in range(12)])
    options = [{"weight": 1, "steps": [call("auth"), call(f"route{at}")]} for at in range(12)]
    assert steps(result, "a") == [{"choice": options}]


def test_steps_are_fitted_to_a_sample_of_many_calls_but_a_recursion_to_all(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_FITTED_CALLS", 10)
    deep = span("r", 0, 1)
    for level in range(300):
        deep = span("r", 0, 2 + level, deep, kind="server")
    result = imported(tmp_path, deep, *[calling("b", "c")] * 100, *[calling("b")] * 300, steps_only=True)
    assert steps(result, "a") == [call("b"), call("c", chance=0.25)]
    assert deploy(result.scenario).graph.visits["r_level4"] == pytest.approx(297 / 401, rel=0.01)


def test_a_sample_of_many_calls_keeps_every_callee_at_its_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_FITTED_CALLS", 10)
    # All take as long, so the sample is of every tenth, and passes over each call of `between`.
    callees = ["between" if at % 10 == 0 else "usual" for at in range(1000)] + ["once", "twice", "twice"]
    result = imported(tmp_path, *map(calling, callees), steps_only=True)
    rates = {name: callees.count(name) / len(callees) for name in callees}
    assert deploy(result.scenario).graph.visits == pytest.approx({"a": 1} | rates, rel=0.01)
