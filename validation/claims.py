"""What a paper says, beside what the simulator finds."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from tailtwin.model.result import Record

if TYPE_CHECKING:
    from rich.console import Group

    from tailtwin.explore.drawing import Plot

FORMAT = 1

Figure = float | str | None


class Point(Record):
    """Where a claim stands in a figure of latency against load."""

    panel: str
    curve: str
    rate_rps: float


class Claim(Record, kw_only=True):
    study: str = ""  # `reproduce` fills it in
    source: str = ""  # where the paper says it, such as "Table 3"
    claim: str
    published: Figure  # words, if the paper gives no number
    simulated: Figure
    unit: str = ""
    fitted: bool  # the published figure was used to set a number of the model, so it is no prediction
    holds: bool
    point: Point | None = None

    def __post_init__(self) -> None:
        # numpy's scalars are not JSON.
        self.holds = bool(self.holds)
        self.published, self.simulated = _rounded(self.published), _rounded(self.simulated)


def _rounded(figure: Figure) -> Figure:
    return figure if figure is None or isinstance(figure, str) else float(f"{figure:.4g}")


def close_to(
    source: str,
    claim: str,
    published: float,
    simulated: float | None,
    tolerance: float,
    *,
    unit: str = "",
    fitted: bool = False,
) -> Claim:
    """The claim that a figure comes within `tolerance`, a share of the published one."""
    return Claim(
        source=source,
        claim=f"{claim}, within {tolerance:.0%}",
        published=published,
        simulated=simulated,
        unit=unit,
        fitted=fitted,
        holds=simulated is not None and abs(simulated - published) <= tolerance * abs(published),
    )


class Reproduction(Record):
    claims: list[Claim]
    version: str
    format: int = FORMAT

    def __str__(self) -> str:
        from tailtwin.model.display import as_text

        return as_text(self.view())

    def plots(self) -> Iterator["Plot"]:
        from tailtwin.validation.claim_plots import plots

        return plots(self.claims)

    def view(self) -> "Group":
        from rich.console import Group, RenderableType

        from tailtwin.model.display import line, table

        parts: list[RenderableType] = []
        for study, group in groupby(self.claims, lambda claim: claim.study):
            claims = list(group)
            held = sum(claim.holds for claim in claims)
            parts.append(line(f"{study}: {held} of {len(claims)} claims hold.", "bold"))
            parts += [table(["source", "claim"], ["published", "simulated"], map(_row, claims)), line("")]
        note = "A fitted figure was used to set a number of the model. The others are predictions."
        return Group(*parts, line(note))


def _row(claim: Claim) -> list[str]:
    verdict = "holds" if claim.holds else "DOES NOT HOLD"
    figures = [_text(figure, claim.unit) for figure in (claim.published, claim.simulated)]
    return [claim.source, claim.claim, *figures, verdict + ", fitted" * claim.fitted]


def _text(figure: Figure, unit: str) -> str:
    if figure is None or isinstance(figure, str):
        return figure or "-"
    return f"{figure:,g}{' ' * (unit not in ('', '%', 'x'))}{unit}"
