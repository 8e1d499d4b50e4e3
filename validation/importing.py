"""`import_traces`: fits a scenario to traces, and simulates it to show how close it comes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from tailtwin.model.application import ASSUMED, Step
from tailtwin.model.display import as_text, latency_table
from tailtwin.model.errors import InputError, inside
from tailtwin.model.files import check_outputs, writing_whole
from tailtwin.model.reading import deploy
from tailtwin.model.result import CPU_ASSUMPTION, Latency, Record
from tailtwin.model.runtime import MAX_CORES
from tailtwin.model.tape import fingerprint
from tailtwin.model.units import MAX_NS, SECOND, US
from tailtwin.sim.environment import Environment
from tailtwin.sim.run import Run
from tailtwin.traces.cpu import Amounts, function_tables
from tailtwin.traces.fitting import steps_of_all, steps_of_busiest
from tailtwin.traces.pools import record
from tailtwin.traces.scratch import beside, keep_beside, stash
from tailtwin.traces.sizing import size_run
from tailtwin.traces.survey import Found, PathLike, Paths, survey, text_of
from tailtwin.traces.writing import counted, first_few, printable, scenario_text, without_notes

# The check of the fit takes a fraction of the import's time.
_CHECKED_CALLS = (20_000, 500_000)
_CHECKED_SHARE = 0.25


class ImportedFunction(Record):
    service: str
    operation: str
    calls: int


class Imported(Found, kw_only=True):
    fitted_latency_us: Latency  # of the scenario, on the ideal platform with no contention
    functions: dict[str, ImportedFunction]
    mix: dict[str, int]  # how many requests began at each function
    rate_rps: float | None  # as recorded, if the requests did not all start at once
    assumptions: list[str]
    written: list[str]  # the files
    scenario: dict[str, Any]

    def __str__(self) -> str:
        rows = {"recorded": self.recorded_latency_us, "fitted, with no contention": self.fitted_latency_us}
        notes = [f"Assumed: {assumption}" for assumption in self.assumptions]
        wrote = [f"Wrote {' and '.join(map(printable, self.written))}."] if self.written else []
        return "\n".join(
            [*self.lines(), self.fit_line(), "", as_text(latency_table(rows)), "", *notes, *wrote]
        )

    def fit_line(self) -> str:
        requests = sum(self.mix.values())
        shares = first_few([f"{printable(name)} {count / requests:.0%}" for name, count in self.mix.items()])
        rate = "" if self.rate_rps is None else f" at {self.scenario['load']['rate']:g} a second"
        functions = counted(len(self.functions), "function")
        return f"Fitted {functions} to {counted(requests, 'request')}{rate}: {shares}."


def import_traces(
    traces: Paths,
    output: PathLike | None = None,
    *,
    cpu_share: Amounts = None,
    cpu_use: Amounts = None,
    steps_only: bool = False,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
) -> Imported:
    """Fit a scenario to files or folders of traces, and write it to `output` with its tape beside it.

    `cpu_share` (of own time) and `cpu_use` (cores, or time a request) are one amount, or one for each of some
    functions or services. `steps_only` does without a tape. `columns` and `time_unit` describe a table.
    """
    check_outputs([output])
    forest, found, assumptions, paths, files = survey(traces, columns, time_unit)
    check_outputs([output], files)
    if output is not None and Path(output).suffix.lower() == ".json":
        raise InputError(f"{output}: a scenario is TOML, and could not be read by that name; end it in .toml")
    tape, calls = record(forest)
    origins, mix = forest.origins, tape.mix
    functions = function_tables(tape, origins, cpu_share, cpu_use)
    steps = (steps_of_all if steps_only else steps_of_busiest)(forest, tape, calls)
    longest_ns = max(int(forest.calls["duration_ns"].max()), US)
    del forest, calls
    plain_steps = {name: {"steps": without_notes(fitted)} for name, fitted in steps.items()}
    with_steps = {name: table | plain_steps.get(name, {}) for name, table in functions.items()}
    if steps_only:
        application: dict[str, Any] = {"functions": with_steps}
    else:
        for name, table in plain_steps.items():
            tape.functions[name].fingerprint = fingerprint(msgspec.convert(table["steps"], list[Step]))
        application = {"tape": str(stash(tape)), "functions": functions}

    with inside(f"{paths[0]}: the fitted scenario cannot be run"):
        checked_calls = min(max(_CHECKED_SHARE * found.records, _CHECKED_CALLS[0]), _CHECKED_CALLS[1])
        requests = max(1, round(checked_calls * len(tape.entry) / len(tape.pool)))
        deployment = deploy(application | _uncontended(mix, requests, longest_ns))
        fitted = Run(deployment, Environment()).run().latency_us
    sizing = size_run(deployment.graph, tape, keeps_bursts=not steps_only)
    assumes_cpu = any(table["cpu_share"] == ASSUMED for table in functions.values())
    imported = Imported(
        **msgspec.structs.asdict(found),
        fitted_latency_us=fitted,
        functions={
            name: ImportedFunction(origin.service, origin.operation, tape.functions[name].bodies)
            for name, origin in origins.items()
        },
        mix=mix,
        rate_rps=sizing.recorded_rps,
        assumptions=[CPU_ASSUMPTION] * assumes_cpu + assumptions + sizing.assumptions(),
        written=[],
        scenario=sizing.tables(mix) | application | {"functions": with_steps},
    )
    if output is not None:
        origin = f"Imported from {first_few([printable(path.name or str(path)) for path in paths])}."
        header = [origin, *found.lines(), *[f"Assumed: {assumption}" for assumption in imported.assumptions]]
        notes = {
            name: f"{origins[name]} ({counted(made.calls, 'call')})"
            for name, made in imported.functions.items()
        }
        noted = {
            name: table | ({"steps": steps[name]} if name in steps else {})
            for name, table in functions.items()
        }
        _write(imported, Path(output), header, noted, notes)
    return imported


def _uncontended(mix: dict[str, int], requests: int, longest_ns: int) -> dict[str, Any]:
    gap_ns = min(2 * longest_ns, MAX_NS / 2 / requests)
    return {
        "warmup": "0s",
        "duration": f"{requests * gap_ns:.0f}ns",
        "load": {"arrivals": "constant", "rate": SECOND / gap_ns, "mix": mix},
        "runtime": {"preset": "nightcore", "cores": MAX_CORES},
        "platform": {"preset": "ideal"},
        "policies": {"concurrency": "unlimited"},
    }


def _write(
    imported: Imported, output: Path, header: list[str], functions: dict[str, Any], notes: dict[str, str]
) -> None:
    """The scenario takes its place last, so that it never names a tape that is not there."""
    tables: dict[str, Any] = imported.scenario | {"functions": functions}
    if stashed := tables.get("tape"):
        tables["tape"] = text_of(beside(output).name)
    with writing_whole(output) as file:
        file.write(scenario_text(header, tables, notes).encode())
        imported.written.append(text_of(output))
        if stashed:
            imported.written.append(text_of(kept := keep_beside(Path(stashed), output)))
            imported.scenario["tape"] = text_of(kept.absolute())
            Path(stashed).unlink()
