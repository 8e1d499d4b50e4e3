"""A calibration and a validation as short tables."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType

from tailtwin.model.display import line, rate_text, setting_text, table, time_text
from tailtwin.model.distributions import times
from tailtwin.model.recording import STAGE_NAMES, STAGES
from tailtwin.model.units import format_ns
from tailtwin.validation.judging import Cell

if TYPE_CHECKING:
    from tailtwin.validation.calibration import Calibration
    from tailtwin.validation.validating import Validation


def calibration_view(calibration: "Calibration") -> RenderableType:
    return Group(
        line("The costs of this host. docs/model.md says what each stands for.\n", "bold"),
        table(["key"], ["mean"], _costs(calibration.platform)),
        *(line(f"\n{warning}", "yellow") for warning in calibration.warnings),
    )


def validation_view(validation: "Validation") -> RenderableType:
    cells, ranking = validation.cells, validation.ranking
    keys = list(dict.fromkeys(key for cell in cells for key in cell.settings))
    names = [[setting_text(cell.settings.get(key, "")) for key in keys] for cell in cells]
    figures = ["p50", "error", "p90 error", "p99", "error ", "spread", "throughput", "CPU", "distance"]
    measurement = cells[0].measured.measurement
    loads = ", and ".join(dict.fromkeys(rate_text(cell.measured) for cell in cells))
    return Group(
        line(f"Simulated against the median of {len(cells[0].runs['p99'])} live runs, at {loads}.", "bold"),
        *(
            [line(f"Scaled to this host: cores and load are {measurement.scaled_by:.3g} of the scenario's.")]
            if measurement and measurement.scaled_by
            else []
        ),
        *([line(_shortened_text(validation))] if validation.shortened_from else []),
        line("Times are measured. The spread is the live runs' own, at p50 and p99.\n"),
        table(keys, figures, [[*own, *_figures(cell)] for own, cell in zip(names, cells, strict=True)]),
        line("\nThe median request, stage by stage: measured, and the simulator's error.\n"),
        table(
            keys,
            [STAGE_NAMES[stage] for stage in STAGES],
            [[*own, *_stages(cell)] for own, cell in zip(names, cells, strict=True)],
        ),
        line(""),
        *([line(_ranking_text(ranking))] if len(cells) > 1 else []),
        *(
            line(text, "yellow")
            for text in (validation.calibration.warnings if validation.calibration else [])
        ),
        line(f"Verdict: {validation.verdict}; {validation.reason}.", "bold"),
        *([line(validation.certification)] if validation.certification else []),
    )


def _shortened_text(validation: "Validation") -> str:
    lengths = " and ".join(dict.fromkeys(f"{cell.simulated.duration_s:g}s" for cell in validation.cells))
    return f"Runs were cut to {lengths}; --set duration={validation.shortened_from} runs them in full."


def _costs(platform: dict[str, Any]) -> Iterator[list[str]]:
    for key, cost in platform.items():
        if isinstance(cost, dict):
            yield from _costs({f"{key}.{part}": own for part, own in cost.items()})
        elif isinstance(cost, list):
            yield from _costs({f"{key}, after {format_ns(times(idle).mean)}": own for idle, own in cost})
        elif key != "linux":
            yield [key, format_ns(times(cost).mean) if isinstance(cost, str) else f"{cost:,g}"]


def _figures(cell: Cell) -> list[str]:
    latency = cell.measured.latency_us
    error = {figure: "-" if share is None else f"{share:+.1%}" for figure, share in cell.error.items()}
    return [
        *(time_text(latency.p50), error["p50"], error["p90"], time_text(latency.p99), error["p99"]),
        ", ".join(f"{cell.spread[figure] or 0:.0%}" for figure in ("p50", "p99")),
        *(error["throughput"], error["cpu"], "-" if cell.distance is None else f"{cell.distance:.2f}"),
        f"{cell.verdict}: {cell.reason}" if cell.reason else cell.verdict,
    ]


def _stages(cell: Cell) -> list[str]:
    return [
        f"{time_text(own.measured_us)} {'-' if own.error_us < 0 else '+'}{time_text(abs(own.error_us))}"
        for own in cell.stages.values()
    ]


def _ranking_text(ranking: Any) -> str:
    if ranking.held:
        return f"The ranking held. Pairs that the live runs tell apart: {ranking.pairs_told_apart}."
    return "\n".join(
        f"Misranked: {better} measured better than {worse}." for better, worse in ranking.misranked
    )
