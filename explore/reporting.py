"""One offline page for any command's result, with no script in it, and its figures as files."""

import base64
import os
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from tailtwin.explore.drawing import Plot
from tailtwin.explore.run_plots import result_plots
from tailtwin.model.errors import InputError
from tailtwin.model.files import write_whole
from tailtwin.model.markup import as_html
from tailtwin.model.result import Record, Result, version
from tailtwin.traces.graph_views import as_svg
from tailtwin.traces.graphs import call_graph

MOST_SCENARIO_LETTERS = 100_000
MOST_GRAPH_BYTES = 2 * 2**20


def figures(record: Record, *more: Record) -> dict[str, Plot]:
    """By name, the figures of what any command returned. `more` adds those that the first does not have."""
    plots: dict[str, Plot] = {}
    for source in (record, *more):
        own = (
            source.plots()
            if hasattr(source, "plots")
            else result_plots(source)
            if isinstance(source, Result)
            else ()
        )
        for plot in own:
            plots.setdefault(plot.name, plot)
    return plots


def save_figures(record: Record, folder: str | os.PathLike[str], *more: Record) -> None:
    """Each figure as SVG and as PDF, and the call graph as SVG."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made a folder: {error.strerror}") from None
    for name, plot in figures(record, *more).items():
        for kind in ("svg", "pdf"):
            write_whole(Path(folder, f"{name}.{kind}"), plot.render(kind))
    if graph := _call_graph(record):
        write_whole(Path(folder, "call-graph.svg"), graph)


def report(record: Record, path: str | os.PathLike[str], *more: Record, title: str | None = None) -> None:
    """Write the page of what any command returned. `more` adds the figures of other results."""
    sections = [_figure_html(plot) for plot in figures(record, *more).values()]
    if (graph := _call_graph(record)) and len(graph) < MOST_GRAPH_BYTES:
        sections.append(_section("call-graph", "Call graph", "Means for one request.", graph))
    if result := _first_result(record):
        scenario = msgspec.json.format(msgspec.json.encode(result.scenario).decode(), indent=2)
        cut = "\n(cut here; -o FILE saves all of it)" * (len(scenario) > MOST_SCENARIO_LETTERS)
        shown = escape(scenario[:MOST_SCENARIO_LETTERS] + cut)
        sections.append(f"<details><summary>Scenario</summary><pre>{shown}</pre></details>")
    page = Template(files("tailtwin.explore").joinpath("report.html").read_text("utf-8")).substitute(
        title=escape(title or type(record).__name__),
        summary=as_html(record.view() if hasattr(record, "view") else str(record)),
        sections="\n".join(sections),
        version=escape(version()),
    )
    write_whole(path, page.encode(errors="replace"))


def notebook_html(record: Any) -> str:
    """Its tables and its first figure."""
    first = next(iter(record.plots()), None)
    return as_html(record.view()) + (_inline(first.render("svg")) if first else "")


def _figure_html(plot: Plot) -> str:
    return _section(plot.name, plot.title, plot.caption, plot.render("svg"))


def _section(name: str, title: str, caption: str, svg: bytes) -> str:
    link = (
        f'<a download="{name}.svg" href="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">SVG</a>'
    )
    return (
        f'<section id="{name}"><h2>{escape(title)}</h2><figure><div>{_inline(svg)}</div>'
        f"<figcaption>{escape(caption)} {link}</figcaption></figure></section>"
    )


def _inline(svg: bytes) -> str:
    return svg[svg.index(b"<svg") :].decode()


def _call_graph(record: Record) -> bytes | None:
    result = _first_result(record)
    if result is None or len(result.functions) < 2:
        return None
    try:
        graph = call_graph(result.scenario)
    except InputError:  # A saved result may name files that have gone.
        return None
    return as_svg(graph) if graph.number_of_edges() else None


def _first_result(record: object) -> Result | None:
    return next(_results_in(record), None)


def _results_in(value: object) -> Iterator[Result]:
    if isinstance(value, Result):
        yield value
    elif isinstance(value, Record | list):
        for item in msgspec.structs.astuple(value) if isinstance(value, Record) else value:
            yield from _results_in(item)
