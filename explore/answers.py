"""What `compare`, `size`, `tune` and `explain` return have in common."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from msgspec import field
from rich.console import RenderableType

from tailtwin.explore.tables import as_polars, is_table, save_table
from tailtwin.model.display import as_text
from tailtwin.model.result import FORMAT, Record, version

if TYPE_CHECKING:
    import pandas
    import polars

    from tailtwin.explore.drawing import Plot
    from tailtwin.explore.sweeping import Sweeper


class Answer(Record, kw_only=True, dict=True):
    """It prints as tables, shows with its first figure in a notebook, and gives a tidy table."""

    version: str = field(default_factory=version)
    format: int = FORMAT

    def view(self) -> RenderableType:
        raise NotImplementedError

    def records(self) -> list[dict[str, Any]]:
        """The rows of its tidy table."""
        raise NotImplementedError

    def plots(self) -> Iterator["Plot"]:
        """Its figures. They are imported only here, as matplotlib is slow to load."""
        raise NotImplementedError

    def to_polars(self) -> "polars.DataFrame":
        return as_polars(self.records())

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.to_polars().to_dict(as_series=False))  # polars' own way needs pyarrow.

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a table if the name ends in .csv or .parquet, or else as JSON."""
        if is_table(path):
            save_table(self.to_polars(), path)
        else:
            super().save(path)

    @property
    def runs_reused(self) -> int:
        """How many of its runs came from the store. The answer is the same either way."""
        return self.__dict__.get("reused", 0)

    def made_by(self, sweeper: "Sweeper") -> Self:
        self.__dict__["reused"] = sweeper.reused
        return self

    def __str__(self) -> str:
        return as_text(self.view())

    def _repr_html_(self) -> str:
        from tailtwin.explore.reporting import notebook_html

        return notebook_html(self)
