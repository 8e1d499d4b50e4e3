"""`import_traces`: from trace files to a scenario, one stage after another."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tailtwin.model.errors import InputError, inside
from tailtwin.model.files import write_whole
from tailtwin.model.reading import deploy
from tailtwin.model.result import Latency
from tailtwin.model.units import SECOND, US, format_ns
from tailtwin.traces.calls import Recording, record_calls
from tailtwin.traces.findings import Repair, Repairs
from tailtwin.traces.imported import Imported, ImportedFunction, counted, first_few
from tailtwin.traces.linking import link
from tailtwin.traces.sizing import CORES, Sizing, recorded_rate_rps, size_run
from tailtwin.traces.sources import read_spans
from tailtwin.traces.spans import Column
from tailtwin.traces.steps import fit_steps
from tailtwin.traces.writing import NOTE, paragraph, printable, section

PathLike = str | os.PathLike[str]

MIN_REQUESTS_FOR_P99 = 500


def import_traces(traces: PathLike | Iterable[PathLike], output: PathLike | None = None) -> Imported:
    """Fit a scenario to Jaeger JSON files, plain or gzipped, or folders of them; write it to `output`."""
    paths = [Path(path) for path in ([traces] if isinstance(traces, str | os.PathLike) else traces)]
    records, files, skipped = read_spans(paths)
    if output is not None and Path(output).resolve() in files:
        raise InputError(f"{output}: is one of the traces being read; name another file to write")
    repairs = Repairs({Repair.SKIPPED_FILE: len(skipped)})
    forest = link(records, repairs)
    recording = record_calls(forest, repairs)

    functions = _function_sections(recording)
    mix = dict(recording.mix.most_common())
    application = tomllib.loads(functions)
    with inside(f"{paths[0]}: the fitted scenario cannot be run"):
        graph = deploy(application | {"load": {"mix": mix}}).graph
    rate_rps = recorded_rate_rps(recording.arrivals_ns)
    sizing = size_run(graph, rate_rps)
    settings = _setting_sections(sizing, mix)

    imported = Imported(
        traces=records.count_traces(),
        records=len(records),
        services=records.count_services(),
        rooted_traces=len(forest.root_ns),
        recorded_latency_us=_latency(forest.root_ns),
        functions={
            name: ImportedFunction(*recording.origins[name][:2], len(calls))
            for name, calls in recording.calls.items()
        },
        mix=mix,
        rate_rps=rate_rps,
        repairs={kind.value: repairs[kind] for kind in Repair if repairs[kind]},
        skipped_files={_text_of(file): cause for file, cause in skipped.items()},
        assumptions=_assumptions(sizing, rate_rps),
        output=None,
        scenario=tomllib.loads(settings) | application,
    )
    if output is not None:
        origin = f"Imported from {first_few([printable(path.name or str(path)) for path in paths])}."
        header = "\n".join(map(paragraph, [origin, *str(imported).splitlines()]))
        write_whole(output, f"{header}\n\n{settings}\n\n{functions}\n".encode())
        imported.output = _text_of(output)
    return imported


def _function_sections(recording: Recording) -> str:
    return "\n\n".join(
        section(
            ["functions", name],
            {NOTE: f"{recording.origins[name]} ({counted(len(calls), 'call')})", "steps": fit_steps(calls)},
        )
        for name, calls in recording.calls.items()
    )


def _setting_sections(sizing: Sizing, mix: dict[str, int]) -> str:
    lengths = {"duration": format_ns(sizing.duration_ns, 2), "warmup": format_ns(sizing.warmup_ns, 2)}
    return "\n\n".join(
        [
            section([], lengths),
            section(["runtime"], {"nodes": 1, "cores": CORES}),
            section(["load"], {"rate": sizing.rate_rps}),
            section(["load", "mix"], {NOTE: "weights, here and below, are counts from the traces", **mix}),
        ]
    )


def _assumptions(sizing: Sizing, recorded_rps: float | None) -> list[str]:
    assumptions = [
        "time in a client span is wait, and other own time is work on a core; a trace cannot tell.",
        f"one node with {CORES} cores and no cap on workers; recorded times keep any queueing that they had.",
        "Poisson arrivals at the traces' mean rate; if they were sampled, the real rate was higher."
        if recorded_rps
        else f"a light load of {sizing.rate_rps:g} requests a second, as the traces give no rate.",
    ]
    if sizing.rate_rps > sizing.capacity_rps:
        assumptions.append(
            f"that much work overloads {CORES} cores, which serve about {sizing.capacity_rps:.3g} requests "
            "a second; raise runtime.cores, or turn some work into wait."
        )
    if (requests := sizing.rate_rps * sizing.duration_ns / SECOND) < MIN_REQUESTS_FOR_P99:
        assumptions.append(
            f"a short run, to stay quick under load. At this rate it has about {requests:.0f} requests; "
            "raise duration for a p99."
        )
    return assumptions


def _latency(durations_ns: Column) -> Latency:
    if not len(durations_ns):
        return Latency()
    p50, p90, p99, p999, most = (np.percentile(durations_ns, [50, 90, 99, 99.9, 100]) / US).round(3).tolist()
    return Latency(round(float(durations_ns.mean()) / US, 3), p50, p90, p99, p999, most)


def _text_of(path: PathLike) -> str:
    """A path that JSON can hold, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="replace")
