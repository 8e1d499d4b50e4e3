"""The answers of many runs, as tables for people."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType

from tailtwin.explore.ranking import Row, is_load_key
from tailtwin.model.display import assumption_lines, line, rate_text, setting_text, table, time_text
from tailtwin.model.tables import key_parts
from tailtwin.model.units import US, format_ns

if TYPE_CHECKING:
    from tailtwin.explore.comparison import Comparison, Failure

MOST_ERRORS = 5


def comparison_view(comparison: Comparison) -> RenderableType:
    rival_keys = [key for key in comparison.best.settings if not is_load_key(key)]
    parts: list[RenderableType] = []
    for load, group in groupby(comparison.rows, lambda row: settings_text(load_of(row))):
        rows = list(group)
        parts.append(line(": ".join(filter(None, [load, rate_text(rows[0])])), "bold"))
        labels = [[row.rank, *(setting_text(row.settings[key]) for key in rival_keys)] for row in rows]
        parts += [rows_table(["rank", *map(short_key, rival_keys)], labels, rows), line("")]
    fewest = min(row.replications for row in comparison.rows)
    count = f"{fewest} to " * (fewest < comparison.replications) + str(comparison.replications)
    ties = " Rows that share a rank are tied: their paired p99s do not differ at 95%."
    parts.append(
        line(f"Means of {count} paired replications.{ties * any(row.tied for row in comparison.rows)}")
    )
    return Group(
        *parts,
        *(line(warning, "yellow") for warning in _warnings(comparison)),
        *assumption_lines(comparison.best),
    )


def rows_table(
    names: Sequence[str], labels: Sequence[Sequence[object]], rows: Sequence[Row], figure: str = "p99"
) -> RenderableType:
    """Each row's labels, then `figure` with its interval, then the other figures."""
    others = [other for other in ("p50", "p99", "p999") if other != figure]
    figures = [figure_name(figure), "95% interval", *map(figure_name, others), "busy cores", "CPU/request"]
    cells = [
        [
            *own,
            time_text(row.latency_us[figure]),
            margin_text(row.intervals[figure]),
            *(time_text(row.latency_us[other]) for other in others),
            f"{row.cpu.busy_cores:.2f}",
            time_text(row.cpu.us_per_request),
            _remarks(row),
        ]
        for own, row in zip(labels, rows, strict=True)
    ]
    return table(names, figures, cells)


def margin_text(bounds_us: tuple[float, float] | None) -> str:
    if bounds_us is None:
        return "-"
    return f"\N{PLUS-MINUS SIGN}{format_ns((bounds_us[1] - bounds_us[0]) / 2 * US, 2)}"


def figure_name(figure: str) -> str:
    return "p99.9" if figure == "p999" else figure


def short_key(key: str) -> str:
    return key.removeprefix("policies.")


def settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(f"{short_key(key)}={setting_text(value)}" for key, value in settings.items())


def load_of(row: Row) -> dict[str, Any]:
    return {key: value for key, value in row.settings.items() if is_load_key(key)}


def _remarks(row: Row) -> str:
    remarks = [
        "tied" * row.tied,
        f"deadlock: {' -> '.join(row.deadlock)}" if row.deadlock else "saturated" * row.saturated,
        f"{100 * row.requests.lost_share:.3g}% not completed" if row.requests.lost_share else "",
    ]
    return ", ".join(filter(None, remarks))


def _warnings(comparison: Comparison) -> Iterator[str]:
    bounds = [row.intervals["p99"] for row in comparison.rows if not row.saturated]
    share = comparison.precision
    if share and any(high - low > share * (high + low) for low, high in filter(None, bounds)):
        yield f"Some intervals are still wider than {100 * share:g}%; a longer duration would narrow them."
    errors = {function: text for row in comparison.rows for function, text in row.errors.items()}
    for function, text in errors.items():
        yield f"The handler of {function} raised:\n{text}"
    if _orderings_were_idle(comparison):
        yield (
            "The orderings gave identical results. One matters only where calls queue: "
            "cap runtime.workers, choose a concurrency policy, or raise the load."
        )
    by_error: defaultdict[str, list[Failure]] = defaultdict(list)
    for failure in comparison.failures:
        by_error[failure.error].append(failure)
    for error, (first, *others) in islice(by_error.items(), MOST_ERRORS):
        more = f", as did {len(others):,} more" * bool(others)
        yield f"\n{settings_text(first.settings)} failed with seed {first.seed}{more}: {error}"
    if len(by_error) > MOST_ERRORS:
        yield f"\n{len(by_error) - MOST_ERRORS:,} more errors are in --json."


def _orderings_were_idle(comparison: Comparison) -> bool:
    """Whether the rows that differ only in their ordering are all the same."""
    if not any("ordering" in key_parts(key) for key in comparison.best.settings):
        return False
    alike: defaultdict[str, list[Row]] = defaultdict(list)
    for row in comparison.rows:
        others = {key: value for key, value in row.settings.items() if "ordering" not in key_parts(key)}
        alike[settings_text(others)].append(row)
    pairs = [pair for rows in alike.values() for pair in pairwise(rows)]
    return bool(pairs) and all(one.latency_us == other.latency_us for one, other in pairs)
