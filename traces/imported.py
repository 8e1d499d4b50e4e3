"""What an import gives back: the scenario, and an account of what was found, mended and assumed."""

from pathlib import Path
from typing import Any

from tailtwin.model.result import Latency, Record
from tailtwin.model.units import US, format_ns
from tailtwin.traces.writing import printable

_LISTED = 3  # names in a line of the summary


class ImportedFunction(Record):
    service: str
    operation: str
    calls: int


class Imported(Record, kw_only=True):
    traces: int  # distinct trace ids
    records: int  # spans as they were stored, copies included
    services: int
    rooted_traces: int  # those with exactly one root, which has a duration
    recorded_latency_us: Latency  # of those roots
    functions: dict[str, ImportedFunction]
    mix: dict[str, int]  # how many requests began at each function
    rate_rps: float | None  # as recorded, if the requests did not all start at once
    repairs: dict[str, int]
    skipped_files: dict[str, str]  # in folders, each with the reason
    assumptions: list[str]
    output: str | None
    scenario: dict[str, Any]

    def __str__(self) -> str:
        requests = sum(self.mix.values())
        shares = [f"{name} {count / requests:.0%}" for name, count in self.mix.items()]
        rate = "" if self.rate_rps is None else f" at {self.scenario['load']['rate']:g} a second"
        lines = [
            f"Read {counted(self.traces, 'trace')}: {counted(self.records, 'span')} "
            f"from {counted(self.services, 'service')}.",
            f"Fitted {counted(len(self.functions), 'function')} to {counted(requests, 'request')}{rate}: "
            f"{first_few(shares)}.",
        ]
        if self.rooted_traces:
            figures = [f"{p} {format_ns(self.recorded_latency_us[p] * US)}" for p in ("p50", "p90", "p99")]
            lines.append(f"Recorded latency: {', '.join(figures)}.")
        if self.repairs:
            counts = [f"{kind.replace('_', ' ')} ({count:,})" for kind, count in self.repairs.items()]
            lines.append(f"Repaired: {', '.join(counts)}.")
        if self.skipped_files:
            causes = [printable(f"{Path(file).name} {cause}") for file, cause in self.skipped_files.items()]
            lines.append(f"Skipped: {first_few(causes, '; ')}.")
        lines += [f"Assumed: {assumption}" for assumption in self.assumptions]
        return "\n".join(lines + ([f"Wrote {printable(self.output)}."] if self.output else []))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(texts: list[str], separator: str = ", ") -> str:
    more = [f"and {len(texts) - _LISTED:,} more"] if len(texts) > _LISTED else []
    return separator.join(texts[:_LISTED] + more)
