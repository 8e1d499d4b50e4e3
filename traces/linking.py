"""From records to a forest: every span has one parent or heads a request, whatever the records claim."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import derive
from cython.cimports.tailtwin.traces.collector import CLIENT, COARSE, FOLLOWS, NO_TIME, SERVER
from cython.cimports.tailtwin.traces.tree import (
    DUPLICATE_SPAN,
    END_BEFORE_START,
    MISSING_PARENT,
    NO_DURATION,
    NO_NODE,
    NO_ROOT,
    NO_START,
    OWN_PARENT,
    PARENT_CYCLE,
    REUSED_SPAN_ID,
    SEVERAL_ROOTS,
    SHARED_SPAN_ID,
    UNDER_A_MILLISECOND,
    Node,
    Tree,
    count_below,
    set_rank,
    sort_ranks,
)

from tailtwin.model import units

ASSUMED_FOR_0_MS_NS = 500 * units.US  # the middle of what is recorded as 0 ms

_ASSUMED_NS = cython.declare(cython.longlong, ASSUMED_FOR_0_MS_NS)
_MAX_NS = cython.declare(cython.longlong, units.MAX_NS)
_MAX_NAMESAKES = cython.declare(cython.int, 32)  # of one id, that are considered as a span's parent


def link(tree: Tree) -> None:
    """Afterwards the tree is connected, and every span has a usable duration."""
    if _sort_by_id(tree):
        _drop_copies(tree)
        _sort_by_id(tree)
    _find_parents(tree)
    _break_cycles(tree)
    tree.connect()
    _mend_times(tree)
    _gather_tops(tree)


def _sort_by_id(tree: Tree) -> bool:
    """Leaves the order in `ranks`, and says whether any id is used twice."""
    for at in range(tree.count):
        set_rank(tree.ranks + at, tree.nodes[at].span.span_id, 0, 0, at)
    sort_ranks(tree.ranks, tree.count)
    repeats = 0
    for at in range(1, tree.count):
        repeats += tree.ranks[at].first == tree.ranks[at - 1].first
    return repeats > 0


def _drop_copies(tree: Tree) -> None:
    """Keep the longest record of each span. One with no times only brings late tags to its namesake."""
    ranks, nodes = tree.ranks, tree.nodes
    for at in range(tree.count):
        span = nodes[at].span
        name = derive(derive(derive(0, span.service), span.operation), span.kind)
        set_rank(ranks + at, span.span_id, -span.start_ns, name, at)
    sort_ranks(ranks, tree.count)
    for at in range(tree.count):
        rank, node = ranks + at, nodes + ranks[at].item
        node.visitor = 0
        if at and rank.first == ranks[at - 1].first:
            is_alike = rank.second == ranks[at - 1].second and rank.third == ranks[at - 1].third
            node.visitor = is_alike or node.span.start_ns == node.span.duration_ns == NO_TIME
    kept = 0
    for at in range(tree.count):
        if not nodes[at].visitor:
            nodes[kept].span[0] = nodes[at].span[0]
            kept += 1
    tree.repairs[DUPLICATE_SPAN] += tree.count - kept
    tree.count = kept


def _find_parents(tree: Tree) -> None:
    for at in range(tree.count):
        tree.nodes[at].parent = _named_parent(tree, tree.nodes + at)
    first = 0
    for end in range(1, tree.count + 1):
        if end == tree.count or tree.ranks[end].first != tree.ranks[first].first:
            if end - first > 1:
                _pair_halves(tree, first, end)
            first = end
    for at in range(tree.count):
        node = tree.nodes + at
        tree.repairs[MISSING_PARENT] += node.parent == NO_NODE and node.span.parent_id != 0


def _named_parent(tree: Tree, child: Node) -> int:
    """Among namesakes: one in the child's own service, then one that covers it, then a server."""
    if not child.span.parent_id:
        return NO_NODE
    first = count_below(tree.ranks, tree.count, child.span.parent_id)
    best, best_score = cython.cast(cython.int, NO_NODE), -1
    for at in range(first, min(first + _MAX_NAMESAKES, tree.count)):
        other = tree.nodes + tree.ranks[at].item
        if other.span.span_id != child.span.parent_id:
            break
        is_server, is_near = other.span.kind == SERVER, other.span.service == child.span.service
        score = 0 if other == child else 1 + 4 * is_near + 2 * _lies_within(child, other) + is_server
        if score > best_score:
            best, best_score = tree.ranks[at].item, score
    return best


def _pair_halves(tree: Tree, first: int, end: int) -> None:
    """Of the spans that have one id, the servers go under the client."""
    client, servers = cython.cast(cython.int, NO_NODE), 0
    for at in range(first, end):
        if client == NO_NODE and tree.nodes[tree.ranks[at].item].span.kind == CLIENT:
            client = tree.ranks[at].item
    for at in range(first, end):
        node = tree.nodes + tree.ranks[at].item
        if client != NO_NODE and node.span.kind == SERVER:
            node.parent = client
            servers += 1
    tree.repairs[SHARED_SPAN_ID] += servers
    tree.repairs[REUSED_SPAN_ID] += end - first - 1 - servers


def _break_cycles(tree: Tree) -> None:
    nodes = tree.nodes
    for origin in range(tree.count):
        nodes[origin].visitor = NO_NODE
    for origin in range(tree.count):
        at = origin
        while at != NO_NODE and nodes[at].visitor == NO_NODE:
            nodes[at].visitor = origin
            at = nodes[at].parent
        if at != NO_NODE and nodes[at].visitor == origin:
            tree.repairs[OWN_PARENT if nodes[at].parent == at else PARENT_CYCLE] += 1
            weakest, member = at, nodes[at].parent
            while member != at:
                if _is_weaker_link(nodes + member, nodes + weakest):
                    weakest = member
                member = nodes[member].parent
            nodes[weakest].parent = NO_NODE


def _is_weaker_link(one: Node, other: Node) -> bool:
    """A cycle is cut at a link if it has one, or else above its earliest span."""
    if (one.span.marks ^ other.span.marks) & FOLLOWS:
        return one.span.marks & FOLLOWS
    return one.span.start_ns < other.span.start_ns


def _mend_times(tree: Tree) -> None:
    """A span with no start or no duration covers its children; with none, it is an instant."""
    for at in range(tree.count):
        node = tree.nodes + tree.downwards[at]
        if node.span.start_ns == NO_TIME:
            tree.repairs[NO_START] += 1
            node.span.start_ns = _assumed_start_ns(tree, node)
    for at in range(tree.count - 1, -1, -1):
        node = tree.nodes + tree.downwards[at]
        span = node.span
        node.recorded_ns = span.duration_ns
        if span.duration_ns == 0 and span.marks & COARSE:
            tree.repairs[UNDER_A_MILLISECOND] += 1
            span.duration_ns = _ASSUMED_NS
        elif not 0 <= span.duration_ns <= _MAX_NS:
            tree.repairs[NO_DURATION if span.duration_ns == NO_TIME else END_BEFORE_START] += 1
            node.recorded_ns, span.duration_ns, child = NO_TIME, 0, node.first_child
            while child != NO_NODE:
                below = tree.nodes[child].span
                reach_ns = min(below.start_ns - span.start_ns, _MAX_NS) + below.duration_ns
                span.duration_ns = min(max(span.duration_ns, reach_ns), _MAX_NS)
                child = tree.nodes[child].next_sibling


def _assumed_start_ns(tree: Tree, node: Node) -> int:
    """That of its first child, or else its parent's. A top with neither takes the first start below it."""
    earliest_ns, child = -NO_TIME, node.first_child
    while child != NO_NODE:
        if tree.nodes[child].span.start_ns != NO_TIME:
            earliest_ns = min(earliest_ns, tree.nodes[child].span.start_ns)
        child = tree.nodes[child].next_sibling
    if earliest_ns != -NO_TIME:
        return earliest_ns
    if node.parent != NO_NODE:
        return tree.nodes[node.parent].span.start_ns
    for at in range(tree.count if node == tree.nodes + tree.downwards[0] else 0):
        if tree.nodes[tree.downwards[at]].span.start_ns != NO_TIME:
            return tree.nodes[tree.downwards[at]].span.start_ns
    return tree.nodes[tree.downwards[0]].span.start_ns


def _gather_tops(tree: Tree) -> None:
    """Each root heads a request. What has lost its parent hangs under the longest of them."""
    nodes, ranks, roots = tree.nodes, tree.ranks, 0
    for at in range(tree.top_count):
        node = nodes + tree.downwards[at]
        node.is_entry = False
        if not node.span.parent_id:
            set_rank(ranks + roots, node.span.span_id, 0, 0, tree.downwards[at])
            roots += 1
    sort_ranks(ranks, roots)
    head, heads = tree.count if roots else tree.downwards[0], 0
    for at in range(roots):
        if not at or ranks[at].first != ranks[at - 1].first:
            nodes[ranks[at].item].is_entry = True
            head = min(head, ranks[at].item)
            heads += 1
    nodes[head].is_entry = True
    tree.sole_root = head if heads == 1 else NO_NODE
    tree.repairs[NO_ROOT] += heads == 0
    tree.repairs[SEVERAL_ROOTS] += heads > 1
    if tree.top_count > max(heads, 1):
        for at in range(tree.top_count):
            node = nodes + tree.downwards[at]
            if not node.is_entry:
                node.parent = head
                if not _lies_within(node, nodes + head):  # Nothing else says that the head waited for it.
                    node.span.marks |= FOLLOWS
        tree.connect()


def _lies_within(inner: Node, outer: Node) -> bool:
    offset_ns = inner.span.start_ns - outer.span.start_ns
    return 0 <= offset_ns <= outer.span.duration_ns - inner.span.duration_ns
