"""The look of every figure, and its forms: SVG for a page, and SVG or PDF for a paper."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from tailtwin.model.display import line, time_text

WIDTH_IN = 7.0  # of a page of a paper
MOST_LETTERS = 56  # of a label
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers do the same in grey print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#999999")
MARKERS = "osD^vP*h"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "errorbar.capsize": 2.5,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "text.usetex": False,
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "tailtwin",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}


class Plot(NamedTuple):
    """A figure that has not been drawn yet. `name` is that of its file."""

    name: str
    title: str
    caption: str
    draw: Callable[[Figure], object]
    height_in: float = 3.0

    def figure(self) -> Figure:
        """A matplotlib figure, to adjust further."""
        with _styled():
            figure = Figure((WIDTH_IN, self.height_in))
            self.draw(figure)
        return figure

    def render(self, kind: str) -> bytes:
        """As "svg" or "pdf". It has no date in it, so the same result gives the same bytes."""
        content = io.BytesIO()
        with _styled():
            self.figure().savefig(
                content, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None}
            )
        return content.getvalue()

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has more fonts than we do.
        yield


def label(text: object) -> str:
    """Cut in the middle: a policy's name is at the end of its path."""
    shown = line(text).plain.replace("\n", " ")
    if len(shown) <= MOST_LETTERS:
        return shown
    return f"{shown[: MOST_LETTERS // 3]}\N{HORIZONTAL ELLIPSIS}{shown[-2 * MOST_LETTERS // 3 :]}"


def look(index: int) -> dict[str, Any]:
    """Of the series of that number."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def time_axis(axis: Axis, name: str, *, by_ratio: bool = True) -> None:
    """For microseconds, once they are plotted. Times that lie far apart get a logarithmic scale."""
    low, high = axis.get_data_interval()
    if by_ratio and 0 < 8 * low < high < math.inf:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.axes.set(**{f"{axis.axis_name}lim": (0, 1.06 * high if 0 < high < math.inf else 1)})  # type: ignore[attr-defined]
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(_time_tick))
    axis.set_label_text(name)


def amount_axis(axis: Axis, name: str) -> None:
    axis.set_major_formatter(FuncFormatter(_amount_tick))
    axis.set_label_text(label(name))


def named_rows(axes: Axes, names: Sequence[object]) -> None:
    """One row for each name, from the top."""
    axes.set_yticks(range(len(names)), list(map(label, names)))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)


def legend(figure: Figure, entries: Sequence[tuple[Any, str]]) -> None:
    """Below the axes, in as many columns as fit."""
    names = [label(name) for _, name in entries]
    columns = max(1, min(len(names), 110 // (max(map(len, names), default=0) + 6)))
    handles = [handle for handle, _ in entries]
    figure.legend(
        handles, names, loc="outside lower center", ncols=columns, columnspacing=1.2, handlelength=1.6
    )


def gaps(values: Sequence[float | None]) -> list[float]:
    """A missing figure is a gap in its line."""
    return [math.nan if value is None else value for value in values]


def _time_tick(time_us: float, _: int) -> str:
    return time_text(time_us).replace("us", "\N{MICRO SIGN}s") if time_us > 0 else "0"


def _amount_tick(amount: float, _: int) -> str:
    return f"{amount:g}" if abs(amount) < 1000 else EngFormatter(sep="")(amount)
