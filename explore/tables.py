"""Results as tidy tables: one row for each thing observed, one column for each setting and figure."""

import io
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailtwin.explore.ranking import Row
from tailtwin.model.files import write_whole
from tailtwin.model.result import Latency, Result

if TYPE_CHECKING:
    import polars

# A spreadsheet would run text that begins so as a formula.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def tidy_row(row: Row) -> dict[str, Any]:
    bounds = {
        f"{figure}_{end}{'' if figure == 'busy_cores' else '_us'}": interval and interval[side]
        for figure, interval in row.intervals.items()
        for side, end in enumerate(("low", "high"))
    }
    standing = {name: row[name] for name in ("rank", "tied", "saturated", "replications")}
    rates = {name: row[name] for name in ("rate_rps", "throughput_rps")}
    cpu = {"busy_cores": row.cpu.busy_cores, "cpu_us_per_request": row.cpu.us_per_request}
    return row.settings | standing | rates | _in_us(row.latency_us) | cpu | bounds | row.requests.to_dict()


def save_as_table(result: Result, path: str | os.PathLike[str]) -> None:
    save_table(as_polars(function_rows(result)), path)


def function_rows(result: Result) -> list[dict[str, Any]]:
    """One for each function, after one with no name for the requests as a whole."""
    requests = result.requests
    whole = {"function": None, "calls": requests.offered, "failed": requests.failed, "shed": requests.shed}
    return [whole | _in_us(result.latency_us)] + [
        {"function": name}
        | {count: function[count] for count in ("calls", "failed", "shed", "timed_out")}
        | _in_us(function.latency_us)
        for name, function in result.functions.items()
    ]


def as_polars(records: list[dict[str, Any]]) -> "polars.DataFrame":
    import polars

    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: _of_one_type([record.get(name) for record in records]) for name in names}
    return polars.DataFrame(columns, strict=False)


def is_table(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".csv", ".parquet")


def save_table(table: "polars.DataFrame", path: str | os.PathLike[str]) -> None:
    import polars

    content = io.BytesIO()
    if Path(path).suffix.lower() == ".parquet":
        table.write_parquet(content)
    else:
        # With the mark, a spreadsheet reads the file as UTF-8. Other readers need none for plain ASCII.
        inert = table.with_columns(polars.col(polars.String).str.replace(_FORMULA, "'${1}")).write_csv()
        content.write(inert.encode("utf-8" if inert.isascii() else "utf-8-sig"))
    write_whole(path, content.getvalue())


def _in_us(latency: Latency) -> dict[str, float | None]:
    return {f"{figure}_us": time_us for figure, time_us in latency.to_dict().items()}


def _of_one_type(values: list[Any]) -> list[Any]:
    """Settings may be tables, or numbers beside names. Such a column becomes text."""
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds in ({str}, {bool}):
        return values
    return [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
