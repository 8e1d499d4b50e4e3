"""A comparison as tables for people."""

from itertools import groupby

from rich.console import Group, RenderableType

from tailtwin.explore.ranking import Row, is_load_key
from tailtwin.model.display import line, rate_text, setting_text, table, time_text
from tailtwin.model.units import US, format_ns


def comparison_view(all_rows: list[Row], replications: int) -> RenderableType:
    keys = list(all_rows[0].settings)
    rival_keys = [key for key in keys if not is_load_key(key)]
    parts: list[RenderableType] = []
    for load, group in groupby(
        all_rows, lambda row: [f"{key}={setting_text(row.settings[key])}" for key in keys if is_load_key(key)]
    ):
        rows = list(group)
        parts.append(line(": ".join(filter(None, [", ".join(load), rate_text(rows[0])])), "bold"))
        names = ["rank", *[key.removeprefix("policies.") for key in rival_keys]]
        figures = ["p99", "95% interval", "p50", "p99.9", "busy cores", "CPU/request"]
        parts += [table(names, figures, [_comparison_row(row, rival_keys) for row in rows]), line("")]
    ties = " Rows that share a rank are tied: their paired p99s do not differ at 95%."
    parts.append(
        line(f"Means of {replications} paired replications.{ties * any(row.tied for row in all_rows)}")
    )
    assumptions = dict.fromkeys(text for row in all_rows for text in row.assumptions)
    parts += [line(f"Assumed: {assumption}") for assumption in assumptions]
    errors = {function: text for row in all_rows for function, text in row.errors.items()}
    return Group(
        *parts, *(line(f"The handler of {name} raised:\n{text}", "yellow") for name, text in errors.items())
    )


def _comparison_row(row: Row, keys: list[str]) -> list[str]:
    bounds = row.intervals["p99"]
    remarks = [
        "tied" * row.tied,
        f"deadlock: {' -> '.join(row.deadlock)}" if row.deadlock else "saturated" * row.saturated,
        f"{100 * row.requests.lost_share:.2g}% not completed" if row.requests.lost_share else "",
    ]
    return [
        str(row.rank),
        *[setting_text(row.settings[key]) for key in keys],
        time_text(row.latency_us.p99),
        f"\N{PLUS-MINUS SIGN}{format_ns((bounds[1] - bounds[0]) / 2 * US, 2)}" if bounds else "-",
        time_text(row.latency_us.p50),
        time_text(row.latency_us.p999),
        f"{row.cpu.busy_cores:.2f}",
        time_text(row.cpu.us_per_request),
        ", ".join(filter(None, remarks)),
    ]
