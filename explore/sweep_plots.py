"""Figures of many runs: comparisons, sizings and tunings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tailtwin.explore.display import figure_name, load_of, settings_text, short_key
from tailtwin.explore.drawing import COLOURS, Plot, amount_axis, gaps, legend, look, named_rows, time_axis
from tailtwin.explore.intervals import Interval
from tailtwin.explore.ranking import Row, is_load_key
from tailtwin.explore.run_plots import LEGEND_ROW_IN, MOST_ROWS, ROW_IN, over_time_plot, tail_plot

if TYPE_CHECKING:
    from tailtwin.explore.comparison import Comparison
    from tailtwin.explore.sizing import Sizing
    from tailtwin.explore.tuning import Tuning

MOST_SERIES = len(COLOURS)
MOST_OVER_TIME = 4
MOST_POINTS = 200  # of a line, or in a cloud
_BARS = "Bars are 95% intervals. A cross at the top is a run that saturated, whose latency has no bound."


def comparison_plots(comparison: Comparison) -> Iterator[Plot]:
    rows = comparison.rows
    steady = [row for row in rows if not row.saturated] or rows
    load = load_of(max(steady, key=lambda row: row.throughput_rps))
    rivals = [row for row in rows if load_of(row) == load]
    at = f"At {settings_text(load)}. " if load else ""
    if key := _axis_key(rows):
        yield _curves_plot(rivals + [row for row in rows if load_of(row) != load], key)
    if len(rivals) > 1:
        yield _ranking_plot(rivals[:MOST_ROWS], at)
    yield from _rivals_plots({_name(row, *load): row for row in rivals}, at)


def sizing_plots(sizing: Sizing) -> Iterator[Plot]:
    trials, goal = sizing.trials, sizing.trials[0].checks[0]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        checks = [trial.checks[0] for trial in trials]
        points = [
            (trial.amount, trial, check.value, check.interval)
            for trial, check in zip(trials, checks, strict=True)
        ]
        entries = [(_draw_curve(axes, points, 0), goal.figure)]
        entries.append((axes.axhline(goal.bound, color=COLOURS[1], linestyle="--", linewidth=1), "goal"))
        if best := sizing.best:
            entries.append(
                (axes.axvline(best.amount, color=COLOURS[2], linestyle=":"), f"found: {best.amount:,g}")
            )
        axes.xaxis.set_major_locator(MaxNLocator(integer=sizing.find != "rate"))
        amount_axis(axes.xaxis, "requests a second" if sizing.find == "rate" else sizing.find)
        time_axis(axes.yaxis, goal.figure)
        legend(figure, entries)

    if goal.figure != "lost":
        yield Plot("size", f"Latency against {sizing.find}", _BARS.replace("95%", "99%"), draw)
    nearest = sorted(trials, key=lambda trial: abs(trial.amount - (sizing.best or trials[-1]).amount))
    yield from _rivals_plots({f"{sizing.find}={trial.amount:g}": trial for trial in nearest[:3]}, "")


def tuning_plots(tuning: Tuning) -> Iterator[Plot]:
    objective = tuning.objective

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        cloud = [candidate for candidate in tuning.candidates if candidate.sound][:MOST_POINTS]
        cores, times_us = gaps([own.busy_cores for own in cloud]), gaps([own.latency_us for own in cloud])
        entries = [(axes.scatter(cores, times_us, s=10, color="#bbbbbb"), "candidates, in the search")]
        roles = {"frontier": tuning.frontier, "as it is": [tuning.baseline], "best": [tuning.best]}
        for index, (role, rows) in enumerate(roles.items()):
            entries.append(
                (_draw_curve(axes, _points(rows, lambda row: row.cpu.busy_cores, objective), index), role)
            )
        axes.set_xlabel("busy cores")
        time_axis(axes.yaxis, figure_name(objective))
        legend(figure, entries)

    yield Plot("frontier", "Tail against CPU", f"The marked points are from fresh seeds. {_BARS}", draw, 3.2)
    yield from _rivals_plots({settings_text(row.settings) or "as it is": row for row in tuning.rows}, "")


def _rivals_plots(rivals: dict[str, Row], caption: str) -> Iterator[Plot]:
    yield from tail_plot(dict(list(rivals.items())[:MOST_SERIES]), caption + _left_out(rivals, MOST_SERIES))
    few = dict(list(rivals.items())[:MOST_OVER_TIME])
    yield from over_time_plot(few, caption + _left_out(rivals, MOST_OVER_TIME))


def _axis_key(rows: Sequence[Row]) -> str | None:
    """The setting to put along an axis: the load, or else a number with the most values."""
    values = {key: {str(row.settings[key]) for row in rows} for key in rows[0].settings}
    if len(values.get("load.rate", ())) > 1:
        return "load.rate"
    numbers = [key for key in values if all(type(row.settings[key]) in (int, float) for row in rows)]
    key = max(numbers, key=lambda key: (is_load_key(key), len(values[key])), default=None)
    return key if key and len(values[key]) > 1 else None


def _curves_plot(rows: Sequence[Row], key: str) -> Plot:
    """The series come in the order of their first rows, so that a rival has one colour in every figure."""

    def place(row: Row) -> float:
        return row.rate_rps or 0 if key == "load.rate" else row.settings[key]

    series: dict[str, list[Row]] = {_name(row, key): [] for row in rows}
    for row in sorted(rows, key=place):
        series[_name(row, key)].append(row)
    shown = list(series)[:MOST_SERIES]

    def draw(figure: Figure) -> None:
        for axes, name in zip(figure.subplots(1, 2), ("p99", "p50"), strict=True):
            lines = [
                _draw_curve(axes, _points(series[own], place, name), index) for index, own in enumerate(shown)
            ]
            amount_axis(axes.xaxis, "requests a second" if key == "load.rate" else short_key(key))
            time_axis(axes.yaxis, name)
        if len(shown) > 1:
            legend(figure, list(zip(lines, shown, strict=True)))

    title = f"Latency against {'load' if is_load_key(key) else short_key(key)}"
    caption = f"{_BARS} {_left_out(series, MOST_SERIES)}"
    return Plot("latency-against-load", title, caption, draw, 2.8 + LEGEND_ROW_IN * (len(shown) // 2))


def _ranking_plot(rows: Sequence[Row], caption: str) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place, row in enumerate(rows):
            if row.saturated or row.latency_us.p99 is None:
                axes.plot(
                    [1], [place], "x", color=COLOURS[1], transform=axes.get_yaxis_transform(), clip_on=False
                )
            else:
                margin = _margins([(row.latency_us.p99, row.intervals["p99"])])
                axes.errorbar([row.latency_us.p99], [place], xerr=margin, **look(0))
        named_rows(axes, [f"{row.rank}. {_name(row, *load_of(row))}" for row in rows])
        time_axis(axes.xaxis, "p99")

    caption += "Rivals that share a rank are tied. " + _BARS.replace("top", "edge")
    return Plot("ranking", "Ranking", caption, draw, 0.8 + ROW_IN * len(rows))


_Point = tuple[float, Row, float | None, Interval | None]


def _points(rows: Sequence[Row], place: Callable[[Row], float], figure: str) -> list[_Point]:
    rows = rows[:: len(rows) // MOST_POINTS + 1]
    return [(place(row), row, row.latency_us[figure], row.intervals[figure]) for row in rows]


def _draw_curve(axes: Axes, points: Sequence[_Point], index: int) -> Any:
    steady = [(x, y, bounds) for x, row, y, bounds in points if not row.saturated and y is not None]
    margins = _margins([(y, bounds) for _, y, bounds in steady])
    curve = axes.errorbar([x for x, _, _ in steady], [y for _, y, _ in steady], margins, **look(index))
    if beyond := [x for x, row, _, _ in points if row.saturated]:
        heights, top = [1 - 0.025 * index] * len(beyond), axes.get_xaxis_transform()
        axes.plot(beyond, heights, "x", color=COLOURS[index], transform=top, clip_on=False)
    return curve.lines[0]


def _margins(estimates: Sequence[tuple[float, Interval | None]]) -> list[list[float]]:
    """Below and above. A bar stops short of zero, which a logarithmic scale cannot show."""
    halves = [(value, (bounds[1] - bounds[0]) / 2 if bounds else 0) for value, bounds in estimates]
    return [[min(half, 0.9 * value) for value, half in halves], [half for _, half in halves]]


def _name(row: Row, *left_out: str) -> str:
    settings = {key: value for key, value in row.settings.items() if key not in left_out}
    if all(isinstance(value, str) and key.startswith("policies.") for key, value in settings.items()):
        return ", ".join(name.rpartition("/")[2] for name in settings.values()) or row.source
    return settings_text(settings)


def _left_out(series: dict[str, Any], most: int) -> str:
    return f"These are the best {most} of {len(series):,}." * (len(series) > most)
