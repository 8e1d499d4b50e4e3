"""The figures of a reproduction."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tailtwin.explore.drawing import COLOURS, Plot, amount_axis, legend
from tailtwin.validation.claims import Claim


def plots(claims: list[Claim]) -> Iterator[Plot]:
    numeric = [claim for claim in claims if _is_positive(claim.published) and _is_positive(claim.simulated)]
    if numeric:
        caption = "Every claim that has two numbers. On the line, the simulator finds what was published."
        yield Plot("claims", "Simulated against published", caption, partial(_draw_claims, numeric))
    if on_curves := [claim for claim in numeric if claim.point]:
        caption = "Lines are simulated and marks are published. Hollow marks were used in the fit."
        yield Plot("curves", "Latency against load", caption, partial(_draw_curves, on_curves), 2.6)


def _is_positive(figure: float | str | None) -> bool:
    return isinstance(figure, float) and figure > 0


def _draw_claims(claims: list[Claim], figure: Figure) -> None:
    studies = list(dict.fromkeys(claim.study for claim in claims))
    for study, axes in zip(studies, figure.subplots(1, len(studies), squeeze=False)[0], strict=True):
        for claim in claims:
            if claim.study == study:
                axes.plot([claim.published], [claim.simulated], **_mark(not claim.holds, claim.fitted))
        axes.set(xscale="log", yscale="log", title=study, xlabel="published")
        low, high = min(axes.get_xlim() + axes.get_ylim()), max(axes.get_xlim() + axes.get_ylim())
        axes.plot([low, high], [low, high], color=COLOURS[-1], linewidth=0.8, zorder=1)
    figure.supylabel("simulated", fontsize="medium")
    marks = {"holds": _mark(0, False), "does not hold": _mark(1, False), "fitted": _mark(0, True)}
    legend(figure, [(Line2D([], [], **mark), name) for name, mark in marks.items()])


def _draw_curves(claims: list[Claim], figure: Figure) -> None:
    points = [(claim.point, claim) for claim in claims if claim.point]
    panels = list(dict.fromkeys(point.panel for point, _ in points))
    curves = list(dict.fromkeys(point.curve for point, _ in points))
    for panel, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        for index, curve in enumerate(curves):
            own = [
                (point.rate_rps, claim)
                for point, claim in points
                if (point.panel, point.curve) == (panel, curve)
            ]
            axes.plot([rate for rate, _ in own], [claim.simulated for _, claim in own], color=COLOURS[index])
            for rate_rps, claim in own:
                axes.plot([rate_rps], [claim.published], **_mark(index, claim.fitted))
        axes.set(title=panel, ylim=(0, None))
        amount_axis(axes.xaxis, "requests/s")
    figure.supylabel(claims[0].unit, fontsize="medium")
    legend(figure, [(Line2D([], [], color=COLOURS[index]), curve) for index, curve in enumerate(curves)])


def _mark(colour: int, hollow: bool) -> dict[str, Any]:
    return {
        "color": COLOURS[colour],
        "marker": "o",
        "linestyle": "",
        "fillstyle": "none" if hollow else "full",
    }
