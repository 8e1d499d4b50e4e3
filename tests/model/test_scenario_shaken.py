"""Whatever is done to a scenario or to a file that it names, it is refused in one message or it runs."""

import json
from contextlib import suppress

import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from shaking import ODD_VALUES, altered, damaged, examples

from tailtwin import InputError, load_scenario, simulate
from tailtwin.model.application import Function, Step
from tailtwin.model.load import Load
from tailtwin.model.platform import Platform
from tailtwin.model.runtime import Runtime
from tailtwin.policies import BUILT_IN
from tailtwin.policies.choosing import parameters_of

APPLICATION = {
    "routines": {"db": [{"wait": "lognormal(median=20us, p99=1ms)"}]},
    "functions": {
        "f": {
            "workers": {"min": 1, "max": 4},
            "steps": [
                {"work": "exp(5us)"},
                {"parallel": ["g", [{"do": "db"}, {"call": "g", "gateway": True}]]},
                {"choice": [{"weight": 2, "call": "h"}, {"steps": [{"call": "f", "chance": 0.1}]}]},
                {"repeat": "geometric(1.5)", "steps": [{"call": "h", "detach": True}], "together": True},
            ],
        },
        "g": {"steps": [{"join": "both", "count": 2, "steps": [{"work": "pareto(1us, 2)"}]}], "service": "s"},
        "h": {"steps": [{"work": "mixture(1: 1us, 3: uniform(5us, 9us))"}], "timeout": "1ms", "retries": 1},
    },
    "requests": {"pair": {"calls": ["g", "g"]}},
    "load": {"rate": 9000, "mix": {"f": 3, "pair": 1}},
}
SCENARIOS = [
    APPLICATION | tables
    for tables in [
        {"swaps": [{"at": "1us", "concurrency": {"use": "fixed", "limit": 9}}], "seed": 3},
        {
            "runtime": {"preset": "nightcore", "nodes": 2},
            "faults": [{"kind": "kill", "at": "1us", "node": 1}],
        },
        {"groups": {"a": {"services": ["f"], "cores": 2}, "b": {"runtime": {"preset": "rpc"}}}},
        {"runtime": {"preset": "pyrosome", "cores": 2}, "platform": {"preset": "ideal", "epoll": "1us"}},
        {"load": {"arrivals": "stepped", "steps": [{"rate": "9k", "duration": "1ms"}], "mix": {"f": 1}}},
        {
            "load": {
                "arrivals": "paced",
                "connections": 4,
                "pacing": {"threads": 2},
                "rate": 9000,
                "mix": {"h": 1},
            }
        },
    ]
]
QUANTITIES = [
    "0s",
    "1ns",
    "3us",
    "50ms",
    "1KB",
    "1GB",
    "exp(0s)",
    "uniform(2, 1)",
    "empirical(min=1us, max=1us)",
]
KEYS = [
    f"{table}.{key}"
    for table, kind in {
        "functions.h": Function,
        "load": Load,
        "runtime": Runtime,
        "platform": Platform,
    }.items()
    for key in kind.__struct_fields__
    if key != "handler"
]
BRIEF = {"warmup": "0s", "duration": "500us"}


def check_refused_or_runs(source, settings=None):
    with suppress(InputError):
        scenario = load_scenario(source, BRIEF | (settings or {}))
        requests = simulate(scenario).requests
        assert requests.offered == requests.completed + requests.failed + requests.shed + requests.unfinished


@examples(60)
@given(st.sampled_from(SCENARIOS).flatmap(lambda tables: altered(tables, QUANTITIES)))
def test_odd_values(tables):
    check_refused_or_runs(tables)


@examples(60)
@given(st.sampled_from(SCENARIOS), st.randoms(use_true_random=True))
def test_an_odd_value_for_any_key(tables, random):
    value = random.choice(random.choice([ODD_VALUES, QUANTITIES]))
    step = {"functions.h.steps": [{random.choice(Step.__struct_fields__): value}]}
    check_refused_or_runs(tables, step if random.random() < 0.1 else {random.choice(KEYS): value})


@examples(60)
@given(st.sampled_from([tomli_w.dumps(tables).encode() for tables in SCENARIOS]).flatmap(damaged))
def test_damaged_text(tmp_path_factory, content):
    (file := tmp_path_factory.getbasetemp() / "damaged.toml").write_bytes(content)
    check_refused_or_runs(file)


@examples(30)
@given(damaged(b"Time (ms)\n0.1\n0,2\n300us\n"))
def test_damaged_arrival_times(tmp_path_factory, content):
    (file := tmp_path_factory.getbasetemp() / "times.csv").write_bytes(content)
    check_refused_or_runs(APPLICATION, {"load": {"arrivals": "recorded", "file": str(file), "mix": {"h": 1}}})


@examples(30)
@given(
    altered(
        [{"funcName": "F", "minWorkers": 1, "maxWorkers": 2}, {"funcName": "grpc:S", "grpcMethods": ["M"]}]
    )
)
def test_odd_values_in_nightcores_configuration(tmp_path_factory, entries):
    (file := tmp_path_factory.getbasetemp() / "func_config.json").write_text(json.dumps(entries))
    with suppress(InputError):
        assert len(load_scenario(file).functions) >= len(entries)


@examples(60)
@given(st.randoms(use_true_random=True))
def test_an_odd_value_for_a_built_in_policy(random):
    kind = random.choice(["balancer", "concurrency", "ordering", "placement", "scaler"])
    name, policy = random.choice(list(BUILT_IN[kind].items()))
    value = random.choice(random.choice([ODD_VALUES, QUANTITIES]))
    parameters = list(parameters_of(policy))
    runtime = {"preset": "pyrosome"} if kind == "placement" else {"max_nodes": 2}
    chosen = {"use": name, random.choice(parameters): value} if parameters else name
    check_refused_or_runs(APPLICATION, {"runtime": runtime, f"policies.{kind}": chosen})
