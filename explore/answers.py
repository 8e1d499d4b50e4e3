"""What `compare`, `size`, `tune` and `explain` return have in common."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from msgspec import field
from rich.console import RenderableType

from tailtwin.model.display import as_text
from tailtwin.model.result import FORMAT, Tabular, version

if TYPE_CHECKING:
    from tailtwin.explore.drawing import Plot
    from tailtwin.explore.sweeping import Sweeper


class Answer(Tabular, kw_only=True, dict=True, tag_field="command"):
    """It prints as tables, shows with its first figure in a notebook, and gives a tidy table."""

    version: str = field(default_factory=version)
    format: int = FORMAT

    def view(self) -> RenderableType:
        raise NotImplementedError

    def plots(self) -> Iterator["Plot"]:
        """Its figures. They are imported only here, as matplotlib is slow to load."""
        raise NotImplementedError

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
