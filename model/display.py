"""Results as short tables for people. Users' names go in as `Text`, so that they are never read as markup."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from tailtwin.model.result import Latency, Period, Result
from tailtwin.model.units import SECOND, US, format_ns

MOST_FUNCTIONS = 20
MOST_STEPS = 20
UNWRAPPED_COLUMNS = 10_000
_LATENCY_HEADERS = ("mean", "p50", "p90", "p99", "p99.9", "max")


def as_text(view: RenderableType) -> str:
    console = Console(width=UNWRAPPED_COLUMNS, color_system=None)
    with console.capture() as capture:
        console.print(view)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def line(text: object, style: str = "") -> Text:
    return Text(
        "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in str(text)), style
    )


def table(
    names: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[object]], last: str = ""
) -> Table:
    """Columns of `names`, then of `figures`, then `last`, or one for remarks if any row has one more cell."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in [*names, *figures, *filter(None, [last])]:
        grid.add_column(line(header), justify="right" if header in figures else "left", no_wrap=True)
    for row in rows:
        grid.add_row(*map(line, row))
    return grid


def time_text(time_us: float | None) -> str:
    return "-" if time_us is None else format_ns(time_us * US)


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def rate_text(result: Result) -> str:
    if result.rate_rps is None:
        load = f"{result.scenario['load']['arrivals']} arrivals"
        return (
            f"{load}; the estimated capacity is {result.capacity_rps:,g} a second"
            if result.capacity_rps
            else load
        )
    load = f"{result.rate_rps:,g} requests a second"
    if result.capacity_rps:
        share = result.rate_rps / result.capacity_rps
        load += f", {share:.0%} of the estimated capacity of {result.capacity_rps:,g}"
    return load


def headline(result: Result) -> str:
    return f"{result.source.capitalize()} {result.duration_s:.4g} s of {rate_text(result)}."


def assumption_lines(result: Result) -> list[Text]:
    return [line(f"Assumed: {assumption}") for assumption in result.assumptions]


def result_view(result: Result) -> RenderableType:
    requests, cpu = result.requests, result.cpu
    counts = ", ".join(f"{requests[name]:,} {name}" for name in requests.__struct_fields__)
    cost = "" if cpu.us_per_request is None else f", {time_text(cpu.us_per_request)} a request"
    kinds = result.request_kinds if len(result.request_kinds) > 1 else {}
    busiest = sorted(result.functions.items(), key=lambda item: -item[1].calls)[:MOST_FUNCTIONS]
    rows = [
        _latency_row("all requests", requests.completed, result.latency_us),
        *[_latency_row(f"  {name}", kind.completed, kind.latency_us) for name, kind in kinds.items()],
        *[_latency_row(f"{name}()", function.calls, function.latency_us) for name, function in busiest],
    ]
    hidden = len(result.functions) - len(busiest)
    return Group(
        line(headline(result), "bold"),
        line(f"Requests: {counts}. Throughput: {result.throughput_rps:,.1f} a second."),
        line(f"CPU: {cpu.busy_cores:.2f} of {cpu.cores} cores busy{cost}."),
        *map(line, _scaling_lines(result)),
        *map(line, _threading_lines(result)),
        *map(line, _measurement_lines(result)),
        line(""),
        table([""], ["count", *_LATENCY_HEADERS], rows),
        *([line(f"{hidden:,} more functions are in --json.")] if hidden else []),
        *([Group("", _steps_table(result.load_steps))] if 1 < len(result.load_steps) <= MOST_STEPS else []),
        *assumption_lines(result),
        *(line(f"\n{warning}", "yellow") for warning in warnings_of(result)),
    )


def _steps_table(steps: list[Period]) -> Table:
    rows = [
        [
            format_ns(step.start_s * SECOND),
            f"{step.offered_rps:,.0f}",
            f"{step.throughput_rps:,.0f}",
            *[time_text(step.latency_us[figure]) for figure in ("p50", "p99", "max")],
            f"{step.busy_cores:.2f}",
        ]
        for step in steps
    ]
    return table(["step from"], ["offered/s", "served/s", "p50", "p99", "max", "busy cores"], rows)


def _scaling_lines(result: Result) -> Iterator[str]:
    for group in dict.fromkeys(step.group for step in result.scaling):
        steps = [step for step in result.scaling if step.group == group]
        most = max(steps, key=lambda step: step.serving)
        yield (
            f"Nodes{f' of {group}' if group else ''}: {steps[0].serving} at first, "
            f"at most {most.serving} from {most.at_s:.4g} s, and {steps[-1].serving} at the end."
        )


def _threading_lines(result: Result) -> Iterator[str]:
    if (use := result.threading) and use.calls:
        total = sum(use.calls.values())
        shares = [f"{name} {count / total:.0%}" for name, count in use.calls.items() if count >= total / 100]
        yield f"Threading: {', '.join(shares)} of calls, with {use.switches:,} switches."


def _measurement_lines(result: Result) -> Iterator[str]:
    if measurement := result.measurement:
        late = measurement.generator_late_us
        yield f"The generator ran late by {time_text(late.p50)} at p50 and {time_text(late.p99)} at p99."
        if measurement.emulated:
            yield "The cores were emulated: each executor slept through its work."
        if measurement.scaled_by:
            yield f"Scaled to this host: cores and load are {measurement.scaled_by:.3g} of the scenario's."
        if measurement.lost_workers:
            yield f"{measurement.lost_workers:,} worker processes died."


def latency_table(latencies: dict[str, Latency]) -> Table:
    return table(["latency"], _LATENCY_HEADERS, [[name, *_texts(own)] for name, own in latencies.items()])


def _latency_row(name: str, count: int, latency: Latency) -> list[str]:
    return [name, f"{count:,}", *_texts(latency)]


def _texts(latency: Latency) -> list[str]:
    return list(map(time_text, latency.to_dict().values()))


def warnings_of(result: Result) -> Iterator[str]:
    if result.deadlock:
        yield f"Deadlock: the workers of these services wait for each other: {' -> '.join(result.deadlock)}."
    elif result.saturated:
        yield "Saturated: the backlog kept growing, so these latencies depend on how long the run was."
    for function, traceback in result.errors.items():
        yield f"The handler of {function} raised:\n{traceback}"
