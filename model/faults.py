"""Faults that a scenario injects into its nodes, in either world."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from tailtwin.model.errors import InputError, inside
from tailtwin.model.schema import Duration, Table
from tailtwin.model.units import MAX_NS, nanoseconds


class Fault(Table):
    kind: Literal["kill", "freeze", "drain", "zookeeper"]
    at: Duration  # from the end of the warm-up
    node: Annotated[int, Meta(ge=0)] = 0  # they are numbered group by group
    duration: Duration | None = None  # with none, it lasts


class NodeChange(NamedTuple):
    at_ns: int  # from the start of the run
    node: int
    action: Literal["kill", "freeze", "drain", "return"]


def node_changes(faults: list[Fault], node_count: int, warmup_ns: int) -> list[NodeChange]:
    """In order. With no ZooKeeper the nodes that serve go on, but none that has to start can join."""
    spans = [(begin_ns := warmup_ns + nanoseconds(fault.at), _end_ns(fault, begin_ns)) for fault in faults]
    outages = sorted(span for fault, span in zip(faults, spans, strict=True) if fault.kind == "zookeeper")
    changes: list[NodeChange] = []
    back_ns: dict[int, int] = {}
    for index in sorted(range(len(faults)), key=spans.__getitem__):
        fault, (begin_ns, end_ns) = faults[index], spans[index]
        if fault.kind == "zookeeper":
            continue
        with inside(f"faults[{index}]"):
            if fault.node >= node_count:
                raise InputError(f"there is no node {fault.node}; the last is {node_count - 1}")
            if begin_ns < back_ns.get(fault.node, 0):
                raise InputError(f"node {fault.node} is not back from an earlier fault by then")
        for lost_ns, found_ns in outages if fault.kind != "freeze" else ():
            end_ns = found_ns if lost_ns <= end_ns < found_ns else end_ns
        back_ns[fault.node] = end_ns
        changes.append(NodeChange(begin_ns, fault.node, fault.kind))
        changes += [NodeChange(end_ns, fault.node, "return")] * (end_ns < MAX_NS)
    return sorted(changes, key=lambda change: change.at_ns)


def _end_ns(fault: Fault, begin_ns: int) -> int:
    return begin_ns + (MAX_NS if fault.duration is None else nanoseconds(fault.duration))
