"""Figures of single runs: their distributions, their course over time, their functions and their stages."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tailtwin.explore.drawing import COLOURS, Plot, amount_axis, gaps, legend, look, named_rows, time_axis
from tailtwin.model.critical_path import Breakdown
from tailtwin.model.recording import STAGE_NAMES
from tailtwin.model.result import Result

MOST_ROWS = 15
ROW_IN = 0.24
LEGEND_ROW_IN = 0.17
_TAIL_TICKS = (0, 50, 90, 99, 99.9, 99.99, 99.999)


def result_plots(result: Result) -> Iterator[Plot]:
    yield from tail_plot({result.source: result})
    yield from over_time_plot({result.source: result})
    yield from functions_plot(result)


def tail_plot(results: Mapping[str, Result], caption: str = "") -> Iterator[Plot]:
    def draw(figure: Figure) -> None:
        entries = draw_tails(figure.subplots(), results)
        if len(entries) > 1:
            legend(figure, entries)

    if any(result.requests.completed for result in results.values()):
        caption = f"Of completed requests, as far out as there are ten beyond. {caption}"
        yield Plot("tail", "Tail distribution", caption, draw, _with_legend(2.8, results))


def draw_tails(axes: Axes, results: Mapping[str, Result]) -> list[Any]:
    """Returns the entries for a legend."""
    entries: list[Any] = []
    for index, (name, result) in enumerate(results.items()):
        samples = result.requests.completed / getattr(result, "replications", 1)
        curve = {
            float(key[1:]): time_us for key, time_us in result.percentiles_us.items() if time_us is not None
        }
        shown = [percent for percent in curve if percent <= 50 or samples * (100 - percent) >= 1000]
        marked = [place for place, percent in enumerate(shown) if percent in _TAIL_TICKS]
        times_us = [curve[percent] for percent in shown]
        entries.append(
            (*axes.plot(list(map(_nines, shown)), times_us, markevery=marked, **look(index)), name)
        )
    ticks = [percent for percent in _TAIL_TICKS if _nines(percent) <= axes.get_xlim()[1]]
    axes.set_xticks(list(map(_nines, ticks)), [f"p{percent:g}" for percent in ticks])
    time_axis(axes.yaxis, "latency")
    return entries


def over_time_plot(results: Mapping[str, Result], caption: str = "") -> Iterator[Plot]:
    """One run shows its p50 and its offered load too."""
    courses = {name: result.over_time for name, result in results.items() if result.over_time.start_s}
    columns = {
        "p99_us": "p99",
        "throughput_rps": "completed",
        "in_flight": "in flight",
        "busy_cores": "busy cores",
    }

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(columns), sharex=True, height_ratios=[3, 2, 2, 2])
        for axes, (column, name) in zip(panels, columns.items(), strict=True):
            for index, course in enumerate(courses.values()):
                axes.plot(course.start_s, gaps(course[column]), color=COLOURS[index], label=name, linewidth=1)
            amount_axis(axes.yaxis, name)
        if len(courses) == 1:
            for axes, column, name in ((panels[0], "p50_us", "p50"), (panels[1], "offered_rps", "offered")):
                axes.plot(
                    course.start_s, gaps(course[column]), color=COLOURS[-1], label=name, linewidth=1, zorder=1
                )
                axes.legend(
                    loc="lower right", bbox_to_anchor=(1, 0.95), ncols=2, borderpad=0, borderaxespad=0
                )
        else:
            legend(figure, list(zip(panels[0].lines, courses, strict=True)))
        time_axis(panels[0].yaxis, "latency" if len(courses) == 1 else "p99")
        panels[1].set_ylabel("requests/s")
        for axes in panels[1:]:
            axes.set_ylim(0, 1.12 * axes.dataLim.ymax if axes.dataLim.ymax > 0 else 1)
        panels[-1].set_xlabel("seconds after the warm-up")
        figure.align_ylabels()

    if any(len(course.start_s) > 1 for course in courses.values()):
        caption = f"A request's latency counts in the window in which it was due. {caption}"
        yield Plot(
            "over-time", "Latency, concurrency and CPU over time", caption, draw, _with_legend(5, courses)
        )


def functions_plot(result: Result) -> Iterator[Plot]:
    timed = [(name, own.latency_us) for name, own in result.functions.items() if own.latency_us.p99]
    slowest = sorted(timed, key=lambda item: -item[1]["p99"])[:MOST_ROWS]

    def draw(figure: Figure) -> None:
        axes, rows = figure.subplots(), range(len(slowest))
        times_us = {name: [latency[name] for _, latency in slowest] for name in ("p50", "p99")}
        axes.hlines(rows, times_us["p50"], times_us["p99"], color=COLOURS[-1], linewidth=1)
        marks = [
            axes.plot(own, rows, linestyle="", **look(index))[0]
            for index, own in enumerate(times_us.values())
        ]
        named_rows(axes, [name for name, _ in slowest])
        time_axis(axes.xaxis, "latency")
        legend(figure, list(zip(marks, times_us, strict=True)))

    if len(slowest) > 1:
        caption = (
            "From the engine's receipt of a call to its completion, callees included. The slowest come first."
        )
        yield Plot("functions", "Latency by function", caption, draw, 1 + ROW_IN * len(slowest))


def breakdown_plots(median: Breakdown, tail: Breakdown) -> Iterator[Plot]:
    if not tail.functions:
        return
    bands = {"median": median.stages_us, "slowest 1%": tail.stages_us}
    yield stages_plot("breakdown", "Where the time goes", "Means along each request's critical path.", bands)
    if len(tail.functions) > 1:
        functions = dict(list(tail.functions.items())[:MOST_ROWS])
        caption = "The way to a function and back counts as that function's. The costliest come first."
        yield stages_plot("breakdown-by-function", "The slowest 1%, by function", caption, functions)


def stages_plot(name: str, title: str, caption: str, bars: Mapping[str, Mapping[str, float]]) -> Plot:
    def draw(figure: Figure) -> None:
        axes, ends_us, entries = figure.subplots(), [0.0] * len(bars), []
        colours = (COLOURS[1], COLOURS[4], COLOURS[3], COLOURS[2], COLOURS[5], COLOURS[0], COLOURS[7])
        for (stage, stage_name), colour in zip(STAGE_NAMES.items(), colours, strict=True):
            times_us = [own[stage] for own in bars.values()]
            entries.append((axes.barh(range(len(bars)), times_us, 0.7, ends_us, color=colour), stage_name))
            ends_us = [end_us + time_us for end_us, time_us in zip(ends_us, times_us, strict=True)]
        named_rows(axes, list(bars))
        time_axis(axes.xaxis, "time", by_ratio=False)
        legend(figure, entries)

    return Plot(name, title, caption, draw, 1.2 + ROW_IN * len(bars))


def _with_legend(height_in: float, series: Mapping[str, object]) -> float:
    return height_in + LEGEND_ROW_IN * (len(series) // 2)


def _nines(percent: float) -> float:
    return -math.log10(1 - percent / 100)
