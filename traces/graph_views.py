"""A call graph for people: as a table, and as a drawing."""

import math
from statistics import fmean
from xml.etree.ElementTree import Element, SubElement, tostring

import networkx as nx

from tailtwin.model.display import as_text, table, time_text
from tailtwin.traces.writing import first_few, printable

MAX_SHOWN = 300  # functions in a drawing or a table: the most called
_BOX_HEIGHT, _ROW_HEIGHT, _COLUMN_GAP, _LETTER_WIDTH, _MARGIN = 36, 48, 90, 7.3, 16


def as_table(graph: nx.DiGraph) -> str:
    def row(name: str) -> list[str]:
        node, edges = graph.nodes[name], sorted(graph[name].items(), key=lambda edge: -edge[1]["calls"])
        callees = first_few([f"{callee} x{edge['calls']:.3g}" for callee, edge in edges])
        return [name, f"{node['calls_per_request']:.3g}", time_text(node["work_us"]), callees]

    names = [name for column in _columns(_busiest(graph)) for name in column]
    heading = f"{len(graph):,} functions and {graph.number_of_edges():,} edges{_left_out(graph)}.\n\n"
    return heading + as_text(
        table(["function"], ["calls a request", "work a call"], map(row, names), "callees")
    )


def _busiest(graph: nx.DiGraph) -> nx.DiGraph:
    names = sorted(graph, key=lambda name: -graph.nodes[name]["calls_per_request"])
    shown = graph.copy()
    shown.remove_nodes_from(names[MAX_SHOWN:])
    return shown


def _left_out(graph: nx.DiGraph) -> str:
    return f"; these are the {MAX_SHOWN} most called" * (len(graph) > MAX_SHOWN)


def _columns(graph: nx.DiGraph) -> list[list[str]]:
    """Callers to the left of their callees, and each function level with its callers as far as may be."""
    condensed = nx.condensation(graph)
    height: dict[str, float] = {}
    columns = []
    for generation in nx.topological_generations(condensed):
        column = sorted(name for cycle in generation for name in condensed.nodes[cycle]["members"])
        column.sort(
            key=lambda name: fmean([height[caller] for caller in graph.pred[name] if caller in height] or [0])
        )
        height |= {name: row - len(column) / 2 for row, name in enumerate(column)}
        columns.append(column)
    return columns


def as_svg(whole: nx.DiGraph) -> bytes:
    graph = _busiest(whole)
    columns = _columns(graph)
    rows, left = max(map(len, columns)), float(_MARGIN)
    boxes = {}
    for column in columns:
        width = _LETTER_WIDTH * max(24, *(len(printable(name)) for name in column)) + _MARGIN
        for row, name in enumerate(column):
            boxes[name] = left, 2.5 * _MARGIN + _ROW_HEIGHT * (row + (rows - len(column)) / 2), width
        left += width + _COLUMN_GAP
    page_width, page_height = round(max(left, 500)), round(3 * _MARGIN + _ROW_HEIGHT * rows)
    size = {
        "width": str(page_width),
        "height": str(page_height),
        "viewBox": f"0 0 {page_width} {page_height}",
    }
    style = f"font:12px monospace;background:white;min-width:{2 * page_width // 3}px"  # A page may shrink it.
    svg = Element("svg", size, xmlns="http://www.w3.org/2000/svg", style=style)

    def add(parent: Element, tag: str, text: str | None = None, **attributes: float | str) -> Element:
        element = SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
        element.text = text
        return element

    add(svg, "text", f"Calls go left to right{_left_out(whole)}.", x=_MARGIN, y=1.3 * _MARGIN, fill="#555")
    for caller, callee, calls in graph.edges(data="calls"):
        (x0, y0, width), (x1, y1, callee_width) = boxes[caller], boxes[callee]
        x0, y0, y1, bend = x0 + width, y0 + _BOX_HEIGHT / 2, y1 + _BOX_HEIGHT / 2, _COLUMN_GAP / 2
        if x1 < x0:  # Those in one cycle share a column.
            path = f"M{x0},{y0 - 8} C{x0 + bend},{y0 - 8} {x0 + bend},{y1 + 8} {x1 + callee_width},{y1 + 8}"
        else:
            path = f"M{x0},{y0} C{x0 + bend},{y0} {x1 - bend},{y1} {x1},{y1}"
        thickness = 0.6 + math.log2(1 + calls * graph.nodes[caller]["calls_per_request"])
        edge = add(
            svg, "path", d=path, style=f"fill:none;stroke:#46a;opacity:.6;stroke-width:{thickness:.2f}"
        )
        add(edge, "title", f"{printable(caller)} calls {printable(callee)} {calls:.3g} times")
    for name, (x, y, width) in boxes.items():
        node = graph.nodes[name]
        add(
            svg,
            "rect",
            x=x,
            y=y,
            width=width,
            height=_BOX_HEIGHT,
            rx=5,
            stroke="#46a",
            fill="#fec" if node["is_entry"] else "#eef3fb",
        )
        add(svg, "text", printable(name), x=x + 8, y=y + 15)
        add(
            svg,
            "text",
            f"x{node['calls_per_request']:.3g}, work {time_text(node['work_us'])}",
            x=x + 8,
            y=y + 29,
            fill="#555",
        )
    return tostring(svg, "utf-8")
