"""What training leaves: each threading configuration's p99 at some loads, with straight lines between."""

import math
import os
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from tailtwin.model.errors import InputError, inside
from tailtwin.model.files import read_toml
from tailtwin.model.schema import Table, convert
from tailtwin.policies.thread_models import Threads, threads_named

FORMAT = 1
MAX_LOADS = 200
MAX_CONFIGURATIONS = 500
PARTS = 16
TIE = 0.02  # Two percentiles, each within 1%, cannot be told apart by less.

Positive = Annotated[float, Meta(gt=0, le=1e15)]


class LatencyTable(Table, kw_only=True):
    """A row of `p99_us` ends at the last load that its configuration sustains."""

    format: int
    source: Literal["simulated", "measured"] | None = None
    loads_rps: Annotated[list[Positive], Meta(min_length=1, max_length=MAX_LOADS)]
    p99_us: Annotated[dict[str, list[Positive]], Meta(max_length=MAX_CONFIGURATIONS)]

    def __post_init__(self) -> None:
        if any(low >= high for low, high in pairwise(self.loads_rps)):
            raise InputError("loads_rps must rise")
        if not any(self.p99_us.values()):
            raise InputError("p99_us has no figure")
        names: dict[Threads, str] = {}
        for name, row in self.p99_us.items():
            if (first := names.setdefault(threads_named(name), name)) != name:
                raise InputError(f"p99_us has two rows for {threads_named(name)}: {first} and {name}")
            if len(row) > len(self.loads_rps):
                raise InputError(f"p99_us.{name} has more figures than there are loads")

    def choices(self, prefix: str = "") -> list[tuple[float, Threads]]:
        """Of the models that begin with `prefix`, the best at each load: from what load on, and which."""
        rows = [(threads_named(name), row) for name, row in self.p99_us.items() if row]
        rows = [(threads, row) for threads, row in rows if threads.model.startswith(prefix)]
        if not rows:
            raise InputError(f"the table has no figure for a model that begins with {prefix}")
        rows.sort(key=lambda entry: sum(entry[0][1:]))  # A tie goes to the fewest threads.
        sustained = self.loads_rps[: max(len(row) for _, row in rows)]
        # Each stretch between two loads is cut into parts, and a part is judged at its middle.
        points = [(0.0, 0, 0.0)]
        for index, (low, high) in enumerate(pairwise(sustained)):
            points += [
                (low + part / PARTS * (high - low), index, (part + 0.5) / PARTS) for part in range(PARTS)
            ]
        # From the top down, a choice is kept while it ties: a load that is underestimated costs the most.
        choices: list[tuple[float, Threads]] = []
        for from_rps, index, share in reversed([*points, (sustained[-1], len(sustained) - 1, 0)]):
            predicted_us = {threads: _between(row, index, share) for threads, row in rows}
            good_us = (1 + TIE) * min(predicted_us.values())
            good = [threads for threads, p99_us in predicted_us.items() if p99_us <= good_us]
            choices.append((from_rps, choices.pop()[1] if choices and choices[-1][1] in good else good[0]))
        return choices[::-1]

    def to_toml(self) -> str:
        def figures(row: list[float]) -> str:
            return f"[{', '.join(f'{figure:.6g}' for figure in row)}]"

        lines = [
            "# Each threading configuration's p99, by load. A row ends at the last load that it sustains.",
            f"format = {self.format}",
            *([f'source = "{self.source}"'] if self.source else []),
            f"loads_rps = {figures(self.loads_rps)}",
            "\n[p99_us]",
            *[f"{threads_named(name)} = {figures(row)}" for name, row in self.p99_us.items()],
        ]
        return "\n".join(lines) + "\n"


def _between(row: list[float], index: int, share: float) -> float:
    if index + (share > 0) >= len(row):
        return math.inf
    return row[index] + share * (row[index + 1] - row[index]) if share else row[index]


def read_table(given: Any) -> LatencyTable:
    """From a file, or from its contents as a dict."""
    is_path = isinstance(given, str | os.PathLike)
    with inside(f"table: {given}" if is_path else "table"):
        if isinstance(given, LatencyTable):
            return given
        contents = read_toml(Path(given)) if is_path else given
        if isinstance(contents, dict) and isinstance(stamp := contents.get("format"), int) and stamp > FORMAT:
            raise InputError("was written by a later release of tailtwin")
        return convert(contents, LatencyTable)
