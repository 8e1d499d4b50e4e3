"""What each span is to its parent: part of it, a call that it waits for, or one that it does not."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.tailtwin.traces.collector import (
    CLIENT,
    COARSE,
    CONSUMER,
    FOLLOWS,
    NO_KIND,
    PRODUCER,
    SERVER,
)
from cython.cimports.tailtwin.traces.tree import (
    ENDS_AFTER_PARENT,
    KIND_FROM_CHILD,
    KIND_FROM_NAME,
    NO_NODE,
    NO_SERVICE,
    STARTS_BEFORE_PARENT,
    UNMARKED_ASYNC,
    Node,
    Tree,
)

from tailtwin.model import units

_MAX_NS = cython.declare(cython.longlong, units.MAX_NS)
_MS = cython.declare(cython.longlong, units.MS)


def assign_roles(tree: Tree, kind_by_name: Any) -> None:
    """`kind_by_name` has the kind, if any, that each operation's name implies."""
    for at in range(tree.count):
        _settle_kind(tree, tree.nodes + at, kind_by_name)
    for at in range(tree.count):
        node = tree.nodes + tree.downwards[at]
        tree.repairs[NO_SERVICE] += not node.span.service
        if node.parent == NO_NODE:
            node.is_entry, node.is_detached, node.is_carrier = True, False, False
            node.offset_ns, node.length_ns = 0, node.span.duration_ns
        else:
            _place(tree, node, tree.nodes + node.parent)


def _settle_kind(tree: Tree, node: Node, kind_by_name: Any) -> None:
    span = node.span
    if span.kind == NO_KIND and kind_by_name[span.operation]:
        span.kind = kind_by_name[span.operation]
        tree.repairs[KIND_FROM_NAME] += 1
    node.is_remote = node.parent != NO_NODE and (
        span.service != tree.nodes[node.parent].span.service or span.kind in (SERVER, CONSUMER)
    )
    node.is_client = span.kind in (CLIENT, PRODUCER)
    if span.kind == NO_KIND and node.parent != NO_NODE and not node.is_remote and node.first_child != NO_NODE:
        # An inner span around one call to another service, and nothing else, is that call's client.
        child = tree.nodes + node.first_child
        node.is_client = child.next_sibling == NO_NODE and child.span.service != span.service
        tree.repairs[KIND_FROM_CHILD] += node.is_client


def _place(tree: Tree, node: Node, parent: Node) -> None:
    span = node.span
    offset_ns = max(-_MAX_NS, min(span.start_ns - parent.span.start_ns, _MAX_NS))
    slack_ns = parent.span.duration_ns - span.duration_ns
    overrun_ns = max(offset_ns, 0) - slack_ns
    # Across a hop only the durations can be trusted: the two clocks may be further apart than it is long.
    is_hop = (node.is_remote and parent.is_client) or span.marks & COARSE != 0
    outside_ns = -slack_ns if is_hop else overrun_ns
    if span.marks & COARSE:  # Rounding alone can make a child a millisecond longer than its parent.
        outside_ns -= _MS
    is_outside = outside_ns > 0 and 2 * outside_ns >= span.duration_ns
    is_message = span.kind == CONSUMER or (node.is_remote and parent.span.kind == PRODUCER)
    is_marked = is_message or span.marks & FOLLOWS != 0
    is_async = is_marked or is_outside
    if is_async:
        tree.repairs[UNMARKED_ASYNC] += not is_marked
    elif offset_ns < 0:
        tree.repairs[STARTS_BEFORE_PARENT] += 1
    elif overrun_ns > 0:
        tree.repairs[ENDS_AFTER_PARENT] += 1

    # A client span that only carries calls hands its being asynchronous on to them.
    node.is_carrier = (
        is_async and node.is_client and not node.is_remote and _has_only_remote_children(tree, node)
    )
    node.is_detached = parent.is_carrier or (is_async and not node.is_carrier)
    node.is_entry = node.is_remote or node.is_detached
    node.offset_ns, node.length_ns = max(0, min(offset_ns, parent.length_ns)), span.duration_ns
    if not (is_async or node.is_detached):
        # The parent's duration is the one to keep. A callee moves to fit it; what still overruns is cut.
        if node.is_remote:
            node.offset_ns = max(0, min(node.offset_ns, parent.length_ns - node.length_ns))
        node.length_ns = min(node.length_ns, parent.length_ns - node.offset_ns)


def _has_only_remote_children(tree: Tree, node: Node) -> bool:
    child = node.first_child
    while child != NO_NODE and tree.nodes[child].is_remote:
        child = tree.nodes[child].next_sibling
    return child == NO_NODE and node.first_child != NO_NODE
