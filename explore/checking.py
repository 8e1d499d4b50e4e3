"""Tries a policy on many small systems that Hypothesis makes up, and shrinks whichever it fails on."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, Literal

import hypothesis
import tomli_w
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from tailtwin.explore.cells import Cell
from tailtwin.explore.executors import local_processes
from tailtwin.explore.sweeping import Sweeper
from tailtwin.model.errors import InputError, PolicyError
from tailtwin.model.reading import Settings, deploy
from tailtwin.model.result import Result
from tailtwin.model.schema import plain
from tailtwin.model.tables import key_parts, merged, set_key
from tailtwin.model.units import MS, US, format_ns, nanoseconds
from tailtwin.model.usercode import load_named
from tailtwin.policies import BUILT_IN, INTERFACES
from tailtwin.policies.choosing import new_policy, written
from tailtwin.policies.thread_models import is_threads_name

GLANCE_NS = 200 * MS  # A first run is this long. Only if it looks like starvation does a long one follow.
NAMES = ("a", "b", "c", "d")
WORK = ("1ms", "200us", "exp(1ms)", "lognormal(median=300us, p99=3ms)")
# What a system must have for a policy of these kinds to be asked anything.
_NEEDS: dict[str, Any] = {
    "placement": {"runtime": {"preset": "pyrosome"}},
    "scaler": {"runtime": {"max_nodes": 4}, "duration": "100s"},
    "cut": {"logbook": {}},
}

Problem = Literal["illegal decision", "deadlock", "starvation", "non-determinism"]
Tables = dict[str, Any]


class PolicyFailure(AssertionError):
    """`scenario` is the smallest that was found to show the `problem`. `simulate` takes it as it is."""

    def __init__(self, problem: Problem, evidence: str, scenario: Tables) -> None:
        super().__init__(
            f"{problem}: {evidence}\n\nThis scenario shows it:\n\n{tomli_w.dumps(written(scenario))}"
        )
        self.problem, self.scenario = problem, scenario


def check_policy(
    policy: Any,
    set: Settings | None = None,
    *,
    examples: int = 100,
    patience: str = "5s",
    functions: Sequence[str] = NAMES,
) -> None:
    """Raise `PolicyFailure` if a policy decides illegally, deadlocks, starves a request or does not repeat.

    `policy` is a class, an instance, a name or a table, and `set` overrides keys of every scenario. A request
    starves if it takes longer than `patience`. A policy that looks at names can be given its own `functions`.
    """
    if examples < 1 or not functions:
        raise InputError("a check needs at least one example and one function")
    kind, patience_ns = kind_of(policy), nanoseconds(patience)
    new_policy(kind, policy)
    passed: dict[str, tuple[Tables, Result]] = {}
    failures: dict[str, PolicyFailure] = {}

    def fails(tables: Tables) -> bool:
        """Each scenario is judged once: Hypothesis cannot shrink a verdict that changes."""
        name = repr(tables)
        if name not in passed and name not in failures:
            tables = merged(plain(tables), {"policies": {kind: policy}})
            for key, value in (set or {}).items():
                set_key(tables, key_parts(key), value)
            try:
                passed[name] = tables, _examine(tables, patience_ns)
            except PolicyFailure as failure:
                failures[name] = failure
        return name in failures

    limits = hypothesis.settings(max_examples=examples, derandomize=True, database=None, deadline=None)
    with suppress(NoSuchExample):
        smallest = hypothesis.find(_systems(kind, list(functions)), fails, settings=limits)
        raise failures[repr(smallest)]
    _repeat_elsewhere([passed[name] for name in sorted(passed, key=len)])


def kind_of(policy: Any) -> str:
    use = policy.get("use") if isinstance(policy, dict) else policy
    found = load_named(use) if isinstance(use, str) and (":" in use or use.endswith(".py")) else use
    for kind, interface in INTERFACES.items():
        if isinstance(found, str):
            if found in BUILT_IN[kind] or (kind == "threading" and is_threads_name(found)):
                return kind
        elif issubclass(found if isinstance(found, type) else type(found), interface):
            return kind
    names = ", ".join(interface.__name__ for interface in INTERFACES.values())
    raise InputError(f"{use!r} is no built-in policy, and no subclass of any of {names}")


@st.composite
def _systems(draw: st.DrawFn, kind: str, names: list[str]) -> Tables:
    """Under first come, first served, none can deadlock, and none holds more than a moment's work."""
    names = draw(st.lists(st.sampled_from(names), min_size=1, max_size=len(NAMES), unique=True))
    faults: Any = draw(st.sampled_from([{}, {}, {"error_rate": 0.2, "retries": 1}, {"timeout": "5ms"}]))
    functions = {name: draw(_functions(names[place + 1 :])) | faults for place, name in enumerate(names)}
    if draw(st.booleans()):
        for function in functions.values():
            if len(function["steps"]) == 1:  # A caller that shared its callee's pool could deadlock anyway.
                function.pop("workers")
                function["service"] = "shared"
    services = {"shared": {"workers": 1}} if any("service" in own for own in functions.values()) else {}
    for function in functions.values() if kind == "cut" else ():
        function["steps"].append({"append": "1KB"})
    count = draw(st.sampled_from([1, 2, 3, 4, 8, 16, 32]))
    if draw(st.booleans()):
        load: Tables = {
            "arrivals": "closed",
            "clients": count,
            "think": "1s" if kind == "scaler" else "100us",
        }
    else:
        load = {"arrivals": "recorded", "times": sorted(f"{draw(st.integers(0, 4))}ms" for _ in range(count))}
    entries = names[: draw(st.integers(1, len(names)))]
    runtime: Tables = {
        "cores": draw(st.integers(1, 4)),
        "nodes": draw(st.integers(1, 4 if kind == "balancer" else 2)),
    }
    if kind == "threading":  # A synchronous mid-tier that called itself could deadlock anyway.
        runtime["mid_tier"] = [functions[names[0]].get("service", names[0])]
    system = {
        "seed": draw(st.integers(1, 1000)),
        "warmup": "0s",
        "duration": format_ns(GLANCE_NS),
        "functions": functions,
        **({"services": services} if services else {}),
        **({"logbook": {}} if kind == "cut" else {}),
        "load": load | {"mix": dict.fromkeys(entries, 1)},
        "runtime": {"preset": "nightcore"} | runtime,
        "platform": {"preset": "ideal"},
        "policies": {"concurrency": "unlimited"},
    }
    if kind == "cut":
        functions[names[0]]["steps"].append({"append": "100B"})
    return merged(system, _NEEDS.get(kind, {}))


@st.composite
def _functions(draw: st.DrawFn, callees: list[str]) -> Tables:
    steps: list[Tables] = [{draw(st.sampled_from(["work", "wait"])): draw(st.sampled_from(WORK))}]
    if called := callees and draw(st.lists(st.sampled_from(callees), max_size=2)):
        steps += [{"parallel": called}] if draw(st.booleans()) else [{"call": name} for name in called]
    workers = draw(st.sampled_from([1, 2, 4, {"min": 1, "max": 8}]))
    return {"workers": workers, "steps": steps}


def _examine(tables: Tables, patience_ns: int) -> Result:
    result = _run(tables)
    if _felt(result) != _felt(_run(tables)):
        evidence = "two runs with one seed differ. Use only now_ns and self.random, and keep state in self."
        raise PolicyFailure("non-determinism", evidence, tables)
    if result.requests.shed and not (result.requests.completed or result.requests.failed):
        raise PolicyFailure("starvation", "every request was shed.", tables)
    if (result.latency_us.max or 0) * US > min(GLANCE_NS // 2, patience_ns):
        longer = tables | {"duration": format_ns(max(GLANCE_NS, 1.5 * patience_ns))}
        if (slowest_ns := (_run(longer).latency_us.max or 0) * US) > patience_ns:
            raise PolicyFailure(
                "starvation", f"a request was kept waiting for {format_ns(slowest_ns)}.", longer
            )
    return result


def _run(tables: Tables) -> Result:
    try:
        result = _cell(tables).simulate()
    except PolicyError as error:
        raise PolicyFailure("illegal decision", str(error), tables) from None
    if result.deadlock or result.requests.unfinished:
        cycle = f" These wait for each other: {' -> '.join(result.deadlock)}." if result.deadlock else ""
        evidence = f"{result.requests.unfinished} of {result.requests.offered} requests never ended.{cycle}"
        raise PolicyFailure("deadlock", evidence, tables)
    return result


def _repeat_elsewhere(passed: list[tuple[Tables, Result]]) -> None:
    """The hash of a string, and so the order of a set, differs only from one process to another."""
    with ExitStack() as cleanup, Sweeper(executor=local_processes(1, cleanup), store=False) as sweeper:
        again = sweeper.results([_cell(tables) for tables, _ in passed])
    for (tables, result), other in zip(passed, again, strict=True):
        if _felt(result) != _felt(other):
            evidence = (
                "another process gives another run. Rely on neither hash(), id() nor the order of a set."
            )
            raise PolicyFailure("non-determinism", evidence, tables)


def _cell(tables: Tables) -> Cell:
    return Cell(deploy(tables).scenario, 0, None)


def _felt(result: Result) -> tuple[object, ...]:
    return result.requests, result.latency_us, result.percentiles_us, result.functions
