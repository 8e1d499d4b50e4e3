"""Reading scenarios and results."""

from statistics import fmean, quantiles

import pytest
import tomli_w
from scenarios import ideal

import tailtwin
from tailtwin import InputError, load_result, load_scenario, simulate
from tailtwin.model.distributions import counts, times
from tailtwin.model.files import write_whole
from tailtwin.model.reading import SHIPPED, Variants, deploy, redeploy
from tailtwin.model.sampler import Draws, subkey
from tailtwin.model.schema import plain

GOOD = '[functions.f]\nsteps = [{ work = "50us" }]\n[load]\nrate = 100\n'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate =", "rat =", "load: unknown key 'rat'; did you mean 'rate'?"),
        ('"50us"', "50", "functions.f.steps[0].work: 50 has no unit"),
        ('"50us"', '"exp(50)"', "has no unit"),
        ('"50us"', '"expo(50us)"', "did you mean 'exp'?"),
        ('"50us"', '"pareto(min=1us, alpha=1)"', "alpha must be above 1"),
        ('"50us"', '"pareto(min=1us, alpha=1e-20, max=1s)"', "too close to 0"),
        ("100", "-100", "load.rate: -100 is negative"),
        ("100", "nan", "load.rate"),
        ('work = "50us"', 'call = "g"', "functions.f: unknown function 'g'"),
        ('work = "50us"', 'call = "f"', "the recursion f -> f never ends"),
        ('work = "50us"', 'work = "1us", wait = "1us"', "this has work and wait"),
        (
            '{ work = "50us" }',
            '{ repeat = 9999, steps = [{ repeat = 9999, steps = [{ work = "0s" }] }] }',
            "limit",
        ),
        ("[load]", "[load", "line 3"),
        ("[load]", "[runtime]\npreset = 'nitecore'\n[load]", "did you mean 'nightcore'?"),
        ("[load]", "[runtime]\ncores = 0\n[load]", "runtime.cores"),
    ],
)
def test_bad_input_names_the_file_the_key_and_the_cause(tmp_path, old, new, message):
    path = tmp_path / "app.toml"
    path.write_text(GOOD.replace(old, new))
    with pytest.raises(InputError) as caught:
        load_scenario(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert message in str(caught.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "a.toml").write_text(GOOD)
    (tmp_path / "b.toml").write_bytes(
        b"\xef\xbb\xbf" + GOOD.replace("\n", "\r\n").replace("us", " \xb5S").encode()
    )
    assert simulate(tmp_path / "a.toml").latency_us == simulate(tmp_path / "b.toml").latency_us


def test_an_application_can_live_in_a_file_of_its_own(tmp_path):
    (tmp_path / "app.toml").write_text(GOOD)
    (tmp_path / "run.toml").write_text('application = "app.toml"\n[load]\nrate = 7\n')
    scenario = load_scenario(tmp_path / "run.toml")
    assert (list(scenario.functions), scenario.load.rate) == (["f"], 7)


def test_python_builds_the_same_objects(tmp_path):
    (tmp_path / "app.toml").write_text(GOOD)
    function = tailtwin.Function(steps=[tailtwin.Step(work="50us")])
    built = tailtwin.Scenario(functions={"f": function}, load=tailtwin.Load(rate=100))
    assert simulate(built) == simulate(tmp_path / "app.toml")


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda p: p.stem)
def test_every_shipped_scenario_runs(path):
    settings = {"duration": "200ms", "warmup": "100ms"}
    if "threading" in deploy(path).policy_kinds:
        settings["policies.threading"] = "SDB"  # Training a table takes seconds, and has tests of its own.
    assert simulate(path, settings).requests.completed > 0


def test_a_saved_result_opens_whole_and_runs_again(tmp_path):
    result = simulate("compose-post", {"duration": "200ms", "seed": 9})
    result.save(tmp_path / "result.json")
    assert load_result(tmp_path / "result.json") == result
    assert simulate(tmp_path / "result.json").latency_us == result.latency_us


def test_percentiles_are_within_one_per_cent():
    simulation = tailtwin.Simulation(ideal({"f": [{"wait": "pareto(1us, 1.1)"}]}, load={"rate": 20_000}))
    exact_us = []
    simulation.on_answer(lambda answer: exact_us.append(answer.latency_ns / 1000))
    latency = simulation.run().latency_us
    exact_us.sort()
    for figure, share in (("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999), ("max", 1)):
        assert latency[figure] == pytest.approx(exact_us[-int(-share * len(exact_us) // 1) - 1], rel=0.01)


def draws(distribution):
    sampler = Draws(distribution)
    return [sampler.at(subkey(1, index)) for index in range(100_000)]


@pytest.mark.parametrize(
    "distribution",
    [
        times("exp(50us)"),
        times("lognormal(mean=50us, sd=20us)"),
        times("pareto(min=10us, alpha=0.9, max=1ms)"),
        times("empirical(min=1us, p50=10us, p90=80us, max=100us)"),
        times("mixture(1: exp(1us), 3: uniform(5us, 9us))"),
        counts("geometric(2.5)"),
        counts("uniform(1, 6)"),
    ],
)
def test_draws_have_the_mean_that_capacity_is_estimated_from(distribution):
    assert fmean(draws(distribution)) == pytest.approx(distribution.mean, rel=0.02)


def test_a_lognormal_meets_its_percentiles():
    percentiles = quantiles(draws(times("lognormal(median=200us, p99=1ms)")), n=100)
    assert [percentiles[49], percentiles[98]] == pytest.approx([200_000, 1_000_000], rel=0.03)


@pytest.mark.parametrize(
    "settings",
    [
        {"load.rate": 77},
        {"load.mix": {"g": 1}},
        {"functions.g.scale": 2},
        {"functions.f.steps": [{"work": "1us"}], "functions.g.scale": 2},
        {"functions.h": {"steps": []}},
        {"requests.both.calls": ["g", "g"]},
    ],
)
def test_a_variant_is_what_a_fresh_reading_gives(settings):
    tables = {
        "routines": {"think": [{"work": "5us"}]},
        "functions": {"f": {"steps": [{"call": "g"}]}, "g": {"steps": [{"do": "think"}]}},
        "requests": {"both": {"calls": ["f", "g"]}},
    }
    variants = Variants(tables)
    variants.deploy({"functions.f.scale": 3})
    first, fresh = variants.deploy({"seed": 5}), deploy(tables, settings)
    for variant in (variants.deploy(settings), redeploy(first, settings | {"seed": 1})):
        assert variant.scenario == fresh.scenario
        assert (variant.graph.visits, variant.graph.work_ns) == (fresh.graph.visits, fresh.graph.work_ns)
    assert variants.deploy({"seed": 5}).scenario == first.scenario == deploy(tables, {"seed": 5}).scenario


@pytest.mark.parametrize(
    ("over", "policies"),
    [
        ('concurrency = "aimd"', {"ordering": "codel", "concurrency": "aimd"}),
        ('ordering.target = "2ms"', {"ordering": {"use": "codel", "target": "2ms"}}),
        ('concurrency = { use = "fixed" }', {"concurrency": {"use": "fixed"}}),
    ],
)
def test_a_layer_replaces_only_the_policies_that_it_names(tmp_path, over, policies):
    below = {"ordering": "codel", "concurrency": {"use": "aimd", "initial": 3}}
    (tmp_path / "app.toml").write_text(GOOD + tomli_w.dumps({"policies": below}))
    (tmp_path / "run.toml").write_text(f'application = "app.toml"\n[policies]\n{over}')
    assert plain(load_scenario(tmp_path / "run.toml").policies) == below | policies


def test_the_preset_of_a_layer_replaces_the_platform_file_below(tmp_path):
    (tmp_path / "host.toml").write_text('dispatch = "1ms"')
    (tmp_path / "app.toml").write_text(GOOD + '[platform]\nfile = "host.toml"')
    (tmp_path / "run.toml").write_text('application = "app.toml"\nplatform.preset = "ideal"')
    assert deploy(tmp_path / "run.toml").platform.dispatch == "0s"


def test_setting_the_arrivals_drops_the_keys_of_the_old_ones():
    closed = ideal({"f": [{"work": "1us"}]}, load={"arrivals": "closed", "clients": 3})
    assert load_scenario(closed, {"load.rate": 5, "load.arrivals": "poisson"}).load == tailtwin.Load(rate=5)


def test_a_key_may_name_a_function_with_dots_and_quotes_in_it():
    scenario = load_scenario(ideal({'a.b"c': [{"work": "1us"}]}), {'functions."a.b"c".scale': 2})
    assert scenario.functions['a.b"c'].scale == 2


def test_a_result_whose_scenario_is_damaged_is_refused(tmp_path):
    result = simulate("w1", {"duration": "1ms", "warmup": "0s"})
    result.scenario["functions"] = [1]
    result.save(tmp_path / "result.json")
    with pytest.raises(InputError, match="is not a saved result"):
        load_result(tmp_path / "result.json")


def test_a_private_file_that_is_written_over_stays_private(tmp_path):
    (path := tmp_path / "result.json").touch(0o600)
    write_whole(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_spreadsheets_error_among_recorded_times_is_no_comment(tmp_path):
    (path := tmp_path / "times.csv").write_text("time_ms\n# Monday\n1\n#DIV/0!\n")
    with pytest.raises(InputError, match="line 4"):
        tailtwin.Load("recorded", file=str(path)).recorded_ns()
