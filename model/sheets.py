"""Tidy tables, for data frames and spreadsheets. polars is slow to load, so it waits until one is made."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailtwin.model.files import writing_whole

if TYPE_CHECKING:
    import polars

# A spreadsheet would run text that begins so as a formula.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_WRITERS = {".parquet": "write_parquet", ".json": "write_json", ".jsonl": "write_ndjson"}


def as_polars(records: list[dict[str, Any]]) -> "polars.DataFrame":
    import polars

    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: _of_one_type([record.get(name) for record in records]) for name in names}
    return polars.DataFrame(columns, strict=False)


def is_table(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".csv", ".parquet")


def save_table(table: "polars.DataFrame", path: str | os.PathLike[str]) -> None:
    """As Parquet, JSON or JSON Lines by the name's ending, or else as CSV."""
    import polars

    with writing_whole(path) as file:
        if writer := _WRITERS.get(Path(path).suffix.lower()):
            getattr(table, writer)(file)
        else:
            inert = table.with_columns(polars.col(polars.String).str.replace(_FORMULA, "'${1}")).write_csv()
            # With the mark, a spreadsheet reads the file as UTF-8. Other readers need none for plain ASCII.
            file.write(inert.encode("utf-8" if inert.isascii() else "utf-8-sig"))


def _of_one_type(values: list[Any]) -> list[Any]:
    """Settings may be tables, or numbers beside names. Such a column becomes text."""
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds in ({str}, {bool}):
        return values
    return [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
