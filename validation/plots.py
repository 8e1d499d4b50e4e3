"""A validation's figures: how far the simulator is from the engine, and in which stages."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from tailtwin.explore.display import settings_text
from tailtwin.explore.drawing import Plot, gaps, legend, look, named_rows
from tailtwin.explore.run_plots import MOST_ROWS, ROW_IN, stages_plot, tail_plot
from tailtwin.validation.judging import Cell

MOST_CELLS = 4 * MOST_ROWS
WORLDS = ("simulated", "measured")


def validation_plots(cells: Sequence[Cell]) -> Iterator[Plot]:
    worst_first = sorted(cells, key=lambda cell: -abs(cell.error["p99"] or 0))
    yield _ratios_plot(cells if len(cells) <= MOST_CELLS else worst_first[:MOST_CELLS])
    worst = worst_first[0]
    caption = f"For {_name(worst)}, whose p99 is furthest off." * (len(cells) > 1)
    yield from tail_plot({world: worst[world] for world in WORLDS}, caption)
    if worst.stages:
        bars = {world: {stage: own[f"{world}_us"] for stage, own in worst.stages.items()} for world in WORLDS}
        yield stages_plot("stages", "The median request in both worlds", caption, bars)


def _ratios_plot(cells: Sequence[Cell]) -> Plot:
    def draw(figure: Figure) -> None:
        rows = range(len(cells))
        panels = figure.subplots(1, 3, sharey=True)
        for axes, name in zip(panels, ("p50", "p99", "throughput"), strict=True):
            bounds = [cell.bounds[name] for cell in cells]
            band = axes.barh(
                rows, [2 * bound for bound in bounds], 1, [1 - bound for bound in bounds], color="#dcefe6"
            )
            axes.use_sticky_edges = False
            axes.axvline(1, color="#666666", linewidth=0.8)
            ratios = [1 + error for error in gaps([cell.error[name] for cell in cells])]
            (points,) = axes.plot(ratios, rows, linestyle="", **look(0))
            axes.set_xlabel(name)
        named_rows(panels[0], list(map(_name, cells)))
        legend(figure, [(points, "simulated over measured"), (band, "within the bound")])

    caption = "Each is the median of the simulated runs over that of the live ones."
    return Plot(
        "simulated-over-measured", "Simulated over measured", caption, draw, 1.2 + ROW_IN * len(cells)
    )


def _name(cell: Cell) -> str:
    return settings_text(cell.settings) or "the scenario"
