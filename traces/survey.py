"""What was found in some traces, and what had to be mended or assumed. Import and replay both begin here."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tailtwin.model.errors import inside, unknown
from tailtwin.model.result import Latency, Record
from tailtwin.model.units import NS_PER_UNIT, US
from tailtwin.traces.findings import Repair
from tailtwin.traces.forest import Forest, grow_forest
from tailtwin.traces.grouping import group_traces
from tailtwin.traces.intake import Intake
from tailtwin.traces.sources import Sources
from tailtwin.traces.spans import BLANK, NO_TIME, UNKNOWN_KIND, Column, Kind, NoSpans
from tailtwin.traces.writing import counted, first_few, printable

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


class Found(Record, kw_only=True):
    formats: dict[str, int]  # records of each
    traces: int | None  # distinct trace ids; Azure's invocations have none
    records: int  # spans or rows as they were stored, copies included
    services: int
    rooted_traces: int  # those with exactly one root, which has a duration
    root_latency_us: Latency  # of those roots
    recorded_latency_us: Latency  # of every request, whether or not its root was recorded
    repairs: dict[str, int]
    skipped_files: dict[str, str]  # in folders and archives, each with the reason

    def lines(self) -> Iterator[str]:
        traces = "" if self.traces is None else f"{counted(self.traces, 'trace')}: "
        records = f"{counted(self.records, 'record')} ({', '.join(self.formats)})"
        yield f"Read {traces}{records} from {counted(self.services, 'service')}."
        if self.repairs:
            counts = [f"{kind.replace('_', ' ')} ({count:,})" for kind, count in self.repairs.items()]
            yield f"Repaired: {', '.join(counts)}."
        if self.skipped_files:
            causes = [printable(f"{Path(file).name} {cause}") for file, cause in self.skipped_files.items()]
            yield f"Skipped: {first_few(causes, '; ')}."


class Survey(NamedTuple):
    forest: Forest
    found: Found
    assumptions: list[str]
    paths: list[Path]  # as they were named
    files: set[Path]  # that were read


def survey(traces: Paths, columns: Mapping[str, str] | None = None, time_unit: str | None = None) -> Survey:
    paths = [Path(path) for path in ([traces] if isinstance(traces, str | os.PathLike) else traces)]
    if time_unit is not None and time_unit not in NS_PER_UNIT:
        raise unknown("time unit", time_unit, NS_PER_UNIT)
    intake = Intake(columns or {}, time_unit)
    sources = Sources(paths, intake)
    table, repairs = intake.spans.table(), intake.repairs
    with inside(paths[0]):
        if not len(table):
            raise NoSpans("holds no calls and no invocations")
        is_unknown = table.kind == UNKNOWN_KIND
        table.kind[is_unknown], repairs[Repair.UNKNOWN_KIND] = Kind.NONE, int(is_unknown.sum())
        groups = group_traces(table.trace_ids, table.trace)
        repairs[Repair.SHORTENED_TRACE_ID] += groups.shortened_ids
        is_service = np.zeros(len(table.names), bool)
        is_service[table.service] = is_service[list(intake.other_services)] = True
        forest = grow_forest(table, groups, repairs)
    recorded_ns, is_rooted = forest.requests["recorded_ns"], forest.requests["is_rooted"] == 1
    found = Found(
        formats=dict(+intake.records),
        traces=groups.distinct_ids - intake.invented_traces or None,
        records=intake.records.total(),
        services=int(is_service.sum() - is_service[BLANK]),
        rooted_traces=int(is_rooted.sum()),
        root_latency_us=latency_of(recorded_ns[is_rooted]),
        recorded_latency_us=latency_of(recorded_ns[recorded_ns != NO_TIME]),
        repairs={kind.value: repairs[kind] for kind in Repair if repairs[kind]},
        skipped_files={text_of(file): cause for file, cause in sources.skipped.items()},
    )
    assumptions = list(dict.fromkeys(intake.assumptions))
    if repairs[Repair.UNDER_A_MILLISECOND]:
        assumptions.append("a time recorded as 0 ms took 0.5 ms, or less if its caller was quicker.")
    return Survey(forest, found, assumptions, paths, sources.files)


def latency_of(durations_ns: Column) -> Latency:
    if not len(durations_ns):
        return Latency()
    p50, p90, p99, p999, most = (np.percentile(durations_ns, [50, 90, 99, 99.9, 100]) / US).round(4).tolist()
    return Latency(round(float(durations_ns.mean()) / US, 3), p50, p90, p99, p999, most)


def text_of(path: PathLike) -> str:
    """A path that JSON can hold, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="replace")
