"""`replay`: reruns each recorded request, with its own tree, times and arrival."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from rich.console import Group

from tailtwin.model.application import ASSUMED, Service, Workers
from tailtwin.model.deployment import Deployment
from tailtwin.model.display import latency_table, line, result_view
from tailtwin.model.errors import InputError, inside
from tailtwin.model.files import check_outputs
from tailtwin.model.load import Load
from tailtwin.model.reading import Settings, Source, deploy, name_of, read_tables
from tailtwin.model.recorder import Recorder
from tailtwin.model.result import Latency, Result
from tailtwin.model.scenario import Scenario
from tailtwin.model.sheets import is_table
from tailtwin.model.tables import key_parts, merged
from tailtwin.model.tape import Tape
from tailtwin.model.units import MAX_NS, SECOND, US
from tailtwin.sim.capacity import with_plain_rates
from tailtwin.sim.environment import Environment
from tailtwin.sim.run import Run
from tailtwin.traces.cpu import Amounts, function_tables
from tailtwin.traces.crowding import peak_calls
from tailtwin.traces.export import export_otlp
from tailtwin.traces.pools import record
from tailtwin.traces.request_log import RequestLog
from tailtwin.traces.scratch import keep_beside, stash
from tailtwin.traces.sizing import WANTED_REQUESTS, cores_for
from tailtwin.traces.spans import NO_TIME
from tailtwin.traces.survey import Found, PathLike, Paths, survey

_FROM_THE_TRACES = ("load", "duration", "warmup", "tape", "requests")
_SLOWDOWN, _LAG_SHARE, _FEW_REQUESTS = 2, 0.1, 10


class Replay(Result, kw_only=True):
    """A run's result, with what `Found` says of the traces."""

    formats: dict[str, int]
    traces: int | None
    records: int
    services: int
    rooted_traces: int
    root_latency_us: Latency
    recorded_latency_us: Latency
    recorded_percentiles_us: dict[str, float | None]
    repairs: dict[str, int]
    skipped_files: dict[str, str]

    def view(self) -> Group:
        found = Found(**{name: self[name] for name in Found.__struct_fields__})
        sides = latency_table({"recorded": self.recorded_latency_us, "replayed": self.latency_us})
        return Group(*map(line, found.lines()), line(""), sides, line(""), result_view(self))

    def plots(self) -> Iterator[Any]:
        from tailtwin.explore.run_plots import result_plots, tail_plot  # matplotlib is slow to load.

        recorded = msgspec.structs.replace(self, percentiles_us=self.recorded_percentiles_us)
        yield from tail_plot({"recorded": recorded, "replayed": self})
        yield from (plot for plot in result_plots(self) if plot.name != "tail")

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a table, or else as JSON with its tape beside it, so that it can be run again."""
        if is_table(path):
            super().save(path)
            return
        kept = keep_beside(Path(self.scenario["tape"]), Path(path))
        Result.save(msgspec.structs.replace(self, scenario=self.scenario | {"tape": kept.name}), path)


def replay(
    traces: Paths,
    scenario: Source | None = None,
    set: Settings | None = None,
    *,
    speed: float | None = None,
    rate: float | str | None = None,
    live: bool = False,
    scale_to_host: bool = False,
    requests: PathLike | None = None,
    output: PathLike | None = None,
    otlp: PathLike | None = None,
    cpu_share: Amounts = None,
    cpu_use: Amounts = None,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    progress: Callable[[float], object] | None = None,
) -> Replay:
    """Rerun traces once, `speed` times faster, or in a loop at `rate`; in the simulator, or `live`.

    `scenario` gives the runtime, the platform, the policies and the functions' settings. `requests` is a file
    for each request's recorded and replayed latency, and `otlp` one for the replay's spans. The other
    options are those of `import_traces`.
    """
    forest, found, assumptions, _, files = survey(traces, columns, time_unit)
    check_outputs([requests, output, otlp], files)
    tape, _ = record(forest)
    peaks = peak_calls(forest)
    functions = function_tables(tape, forest.origins, cpu_share, cpu_use)
    log = None if requests is None else RequestLog(Path(requests), forest)
    settings = {
        key: value for key, value in {"load.speed": speed, "load.rate": rate}.items() if value is not None
    }
    settings |= set or {}
    given = {tuple(key_parts(key)) for key in settings}
    if ("load", "mix") in {parts[:2] for parts in given}:
        raise InputError(
            "load.mix: a replay has the recorded requests; to change their mix, import the traces"
        )

    with inside("" if scenario is None else name_of(scenario)):
        tables = {} if scenario is None else _setting_of(scenario, functions, assumptions)
        if (
            "groups" not in tables
            and "cores" not in tables.get("runtime", {})
            and ("runtime", "cores") not in given
        ):
            cores = len(os.sched_getaffinity(0)) if live else cores_for(peaks.in_all)
            tables = merged({"runtime": {"cores": cores}}, tables)
            why = "as this host has" if live else "so that little queues twice"
            assumptions.append(f"{cores} cores a node, {why}; runtime.cores says otherwise.")
        assumptions.append(
            "recorded times keep the queueing and overheads that they had; the platform's come on top."
        )
        recorded_ns = forest.requests["recorded_ns"]
        recorded_us = recorded_ns[recorded_ns != NO_TIME] / US
        del forest
        replayed = {"tape": str(stash(tape)), "load": {"arrivals": "replayed"}}
        deployment, scale = deploy(merged({"functions": functions}, tables) | replayed, settings), None
        if live:
            from tailtwin.real.host import on_this_host  # The engine runs on Linux alone.

            deployment, scale = on_this_host(deployment, scale_to_host)
        deployment, capacity_rps = with_plain_rates(deployment)
        lengths = _lengths(tape, deployment.scenario.load, deployment.graph.latency_ns)
        deployment = deploy(
            _with_warm_pools(deployment, peaks.by_function),
            {key: text for key, text in lengths.items() if (key,) not in given},
        )
        if live:
            run = _live_run(deployment, capacity_rps, scale, log, otlp is not None)
        else:
            run = Run(deployment, Environment(), capacity_rps, None if otlp is None else Recorder())
            if log:
                run.on_answer(log.add)
    result = run.run(progress)
    if log:
        log.write(deployment)
    if otlp is not None:
        export_otlp(run.recording(), otlp)
    if deployment.scenario.load.is_one_replay:
        result.saturated |= _fell_behind(result, deployment)
    result.assumptions += assumptions
    names = list(result.percentiles_us) if len(recorded_us) else []
    times_us = (
        np.percentile(recorded_us, [float(name[1:]) for name in names]).round(3).tolist() if names else []
    )
    outcome = Replay(
        **msgspec.structs.asdict(result),
        **msgspec.structs.asdict(found),
        recorded_percentiles_us=dict(zip(names, times_us, strict=True)),
    )
    if output is not None:
        outcome.save(output)
    return outcome


def _live_run(
    deployment: Deployment,
    capacity_rps: float | None,
    scale: float | None,
    log: RequestLog | None,
    record: bool,
) -> Any:
    from tailtwin.real.run import Run

    run = Run(deployment, capacity_rps, scale, record)
    run.answers = log.answers if log else None
    return run


def _fell_behind(result: Result, deployment: Deployment) -> bool:
    """Under an overload, a request waits for a share of the whole run."""
    least_ns = _SLOWDOWN * deployment.graph.latency_ns + _LAG_SHARE * deployment.duration_ns
    return result.requests.offered >= _FEW_REQUESTS and (result.latency_us.mean or 0) * US > least_ns


def _setting_of(
    scenario: Source, recorded: dict[str, dict[str, Any]], assumptions: list[str]
) -> dict[str, Any]:
    """A scenario, less all that the traces stand in for."""
    tables, _ = read_tables(scenario)
    functions = tables.get("functions", {})
    for name in list(functions) if isinstance(functions, dict) else []:
        if name in recorded and isinstance(table := functions[name], dict):
            table.pop("steps", None)
            if recorded[name]["cpu_share"] != ASSUMED:
                table.pop("cpu_share", None)
        elif "tape" in tables:  # It was imported from other traces.
            del functions[name]
    if functions:
        assumptions.append("the traces' calls and arrivals stand in for the scenario's steps and load.")
    return {key: value for key, value in tables.items() if key not in _FROM_THE_TRACES}


def _with_warm_pools(deployment: Deployment, peaks: dict[str, int]) -> Scenario:
    """The traced system was warm, so a pool with no bounds starts with the workers that it needed."""
    scenario = deployment.scenario
    if "workers" in scenario.runtime or any("workers" in group.runtime for group in scenario.groups.values()):
        return scenario
    needed: Counter[str] = Counter()
    for name, peak in peaks.items():
        needed[deployment.service_of[name]] += peak
    cores = min(group.runtime.cores for group in deployment.groups)
    services = {
        name: Service(workers=Workers(min=min(count, cores))) for name, count in needed.items() if count > 1
    }
    for name, function in scenario.functions.items():
        if function.workers is not None:
            services.pop(deployment.service_of[name], None)
    return msgspec.structs.replace(scenario, services=services | scenario.services)


def _lengths(tape: Tape, load: Load, latency_ns: float) -> dict[str, str]:
    """Once through; or whole loops, enough for a p99, after a tenth as long to warm up."""
    if not load.rates:
        # Requests that all arrive at once have no rate but the one at which they are served.
        duration_ns, warmup_ns = max(tape.arrival_ns[-1] / (load.speed or 1) + US, latency_ns), 0.0
    elif not load.rates[0].amount:
        raise InputError("load.rate: must be above 0")
    else:
        count = len(tape.entry)
        duration_ns = -(-WANTED_REQUESTS // count) * count * SECOND / load.rates[0].amount
        warmup_ns = duration_ns / 10
    if duration_ns > MAX_NS / 2:
        raise InputError("at that speed or rate the replay would last over half a year, which is the limit")
    return {"duration": f"{max(duration_ns, 1):.0f}ns", "warmup": f"{warmup_ns:.0f}ns"}
