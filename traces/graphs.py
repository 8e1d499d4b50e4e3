"""A scenario's call graph: for networkx, and in the formats of graph tools."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path

import msgspec
import networkx as nx

from tailtwin.model.errors import inside, unknown
from tailtwin.model.files import write_whole
from tailtwin.model.reading import Settings, Source, deploy
from tailtwin.model.units import US
from tailtwin.traces.graph_views import as_svg
from tailtwin.traces.writing import printable


def call_graph(scenario: Source, set: Settings | None = None) -> nx.DiGraph:
    """Nodes are functions, with `service`, `calls_per_request`, `work_us` (of one call) and `is_entry`.

    Each edge has `calls`: how many one call of the caller makes, on average.
    """
    deployment = deploy(scenario, set)
    means, graph = deployment.graph, deployment.graph.digraph()
    entries = {name for kind in deployment.mix for name in deployment.calls_of(kind)}
    for name, service in deployment.service_of.items():
        graph.add_node(
            name,
            service=service,
            calls_per_request=means.visits[name],
            work_us=means.work_ns[name] / US,
            is_entry=name in entries,
        )
    return graph


def save_graph(graph: nx.DiGraph, path: str | os.PathLike[str]) -> None:
    """By the name's ending: a drawing (.svg), or for other tools .dot, .graphml or .json."""
    with inside(path):
        if (suffix := Path(path).suffix.lower()) not in _ENCODERS:
            raise unknown("ending", suffix, _ENCODERS)
    write_whole(path, _ENCODERS[suffix](graph))


def as_json(graph: nx.DiGraph) -> bytes:
    return msgspec.json.format(msgspec.json.encode(nx.node_link_data(graph, edges="edges")))


def _dot(graph: nx.DiGraph) -> bytes:
    number = {name: at for at, name in enumerate(graph)}
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    nodes = [f'{number[name]} [label="{printable(name).translate(escapes)}"]' for name in graph]
    edges = [
        f'{number[one]} -> {number[other]} [label="{calls:.3g}"]'
        for one, other, calls in graph.edges(data="calls")
    ]
    return "\n  ".join(["digraph {", "rankdir=LR", "node [shape=box]", *nodes, *edges]).encode() + b"\n}\n"


def _graphml(graph: nx.DiGraph) -> bytes:
    nx.write_graphml(graph, content := io.BytesIO())
    return re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b"?", content.getvalue())  # XML cannot hold these.


_ENCODERS: dict[str, Callable[[nx.DiGraph], bytes]] = {
    ".svg": as_svg,
    ".dot": _dot,
    ".graphml": _graphml,
    ".json": as_json,
}
