"""From the spans of one call to its activities: its calls and waits, and work that ran beside them.

Other inner spans are own time, and leave no mark.
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.traces.activity import CALLS, DETACHES, WAITS, WORKS, Activity
from cython.cimports.tailtwin.traces.inlining import Piece
from cython.cimports.tailtwin.traces.tree import (
    ADOPTED_CALL,
    NO_NODE,
    Tree,
    count_below,
    set_rank,
    sort_ranks,
)

_DROPPED = cython.declare(cython.int, -1)  # in place of a verb


class Inliner:
    count: int

    def __init__(self, tree: Tree, most_spans: int) -> None:
        self.tree = tree
        self.arena = arena = Arena()
        room = most_spans + 2
        self.pieces = cython.cast(cython.pointer[Piece], arena.take(room * cython.sizeof(Piece)))
        self.pending = cython.cast(cython.p_int, arena.take(room * cython.sizeof(cython.int)))
        self.middles_ns = cython.cast(cython.pointer[int64_t], arena.take(room * cython.sizeof(int64_t)))

    def activities_of(self, entry: int, activities: Activity) -> int:
        """Write them in order of their starts, and say how many there are."""
        self._collect(entry)
        if not self.count:
            return 0
        self._sort()
        self._adopt()
        self._stretch()
        self._sort()
        self._drop_wrappers()
        count = self._write(activities)
        self._settle_work(activities, count)
        return count

    def _collect(self, entry: int) -> None:
        nodes = self.tree.nodes
        duration_ns = nodes[entry].length_ns
        nodes[entry].began_ns, nodes[entry].client = 0, NO_NODE
        self.pending[0], self.count, waiting = entry, 0, 1
        while waiting:
            waiting -= 1
            at = self.pending[waiting]
            node = nodes + at
            limit_ns = duration_ns if node.client == NO_NODE else self.pieces[node.client].activity.end_ns
            start_ns, end_ns = min(node.began_ns, limit_ns), min(node.began_ns + node.length_ns, limit_ns)
            if at != entry and node.is_detached:
                sent_ns = start_ns if node.client == NO_NODE else limit_ns
                self._add(DETACHES, sent_ns, sent_ns, at, NO_NODE)
                continue
            if at != entry and node.is_entry:
                self._add(CALLS, start_ns, end_ns, at, node.client)
                continue
            if node.client == NO_NODE and node.is_client and not node.is_carrier:
                node.client = self._add(WAITS, start_ns, end_ns, node.span.operation, NO_NODE)
            elif node.client == NO_NODE and node.first_child == NO_NODE and at != entry:
                self._add(WORKS, start_ns, end_ns, 0, NO_NODE)
            child = node.first_child
            while child != NO_NODE:
                nodes[child].began_ns, nodes[child].client = start_ns + nodes[child].offset_ns, node.client
                self.pending[waiting] = child
                waiting += 1
                child = nodes[child].next_sibling

    def _add(self, verb: int, start_ns: int, end_ns: int, subject: int, client: int) -> int:
        piece = self.pieces + self.count
        piece.activity.verb, piece.activity.subject = verb, subject
        piece.activity.start_ns, piece.activity.end_ns = start_ns, end_ns
        piece.client, piece.carried, piece.covered_ns, piece.last_end_ns = client, 0, start_ns, start_ns
        if client != NO_NODE:
            self.pieces[client].carried += 1
        self.count += 1
        return self.count - 1

    def _sort(self) -> None:
        ranks = self.tree.ranks
        for at in range(self.count):
            activity = self.pieces[at].activity
            # Work goes last among those that start together, as it holds the thread.
            order_ns = NEVER if activity.verb == WORKS else activity.end_ns
            set_rank(ranks + at, activity.start_ns, order_ns, activity.verb, at)
        sort_ranks(ranks, self.count)

    def _ranked(self, at: int) -> Piece:
        return self.pieces + self.tree.ranks[at].item

    def _adopt(self) -> None:
        """Some tracers record a call beside its client span, not under it."""
        latest, passed = cython.cast(cython.int, NO_NODE), 0
        for at in range(self.count):
            call = self._ranked(at)
            if call.activity.verb != CALLS or call.client != NO_NODE:
                continue
            while passed < self.count and self._ranked(passed).activity.start_ns <= call.activity.start_ns:
                if self._ranked(passed).activity.verb == WAITS and not self._ranked(passed).carried:
                    latest = self.tree.ranks[passed].item
                passed += 1
            if latest != NO_NODE and call.activity.end_ns <= self.pieces[latest].activity.end_ns:
                call.client = latest
                self.pieces[latest].carried += 1
                self.tree.repairs[ADOPTED_CALL] += 1

    def _stretch(self) -> None:
        """Stretch calls over their client span: what they leave of it is time in the network."""
        for at in range(self.count):
            call = self.pieces + at
            if call.client != NO_NODE:
                client = self.pieces + call.client
                client.activity.verb = _DROPPED
                client.last_end_ns = max(client.last_end_ns, call.activity.end_ns)
        for at in range(self.count):
            call = self._ranked(at)
            if call.client != NO_NODE:
                client, hop = self.pieces + call.client, call.activity
                hop.start_ns = min(hop.start_ns, client.covered_ns)
                client.covered_ns = max(client.covered_ns, hop.end_ns)
                if hop.end_ns == client.last_end_ns:
                    hop.end_ns = client.activity.end_ns

    def _drop_wrappers(self) -> None:
        """Keep the inner spans that ran beside a call or a wait. One that covers it is only its wrapper."""
        ranks, middles_ns = self.tree.ranks, self.middles_ns
        middles_ns[self.count] = NEVER
        for at in range(self.count - 1, -1, -1):
            activity = self._ranked(at).activity
            middles_ns[at] = middles_ns[at + 1]
            if activity.verb in (CALLS, WAITS):  # It is covered if most of it is.
                middles_ns[at] = min(middles_ns[at], (activity.start_ns + activity.end_ns) // 2)
        reach_ns, passed = cython.cast(int64_t, 0), 0
        for at in range(self.count):
            leaf = self._ranked(at).activity
            if leaf.verb != WORKS:
                continue
            while passed < self.count and ranks[passed].first < leaf.end_ns:
                if self._ranked(passed).activity.verb in (CALLS, WAITS):
                    reach_ns = max(reach_ns, self._ranked(passed).activity.end_ns)
                passed += 1
            covers = middles_ns[count_below(ranks, self.count, leaf.start_ns)] < leaf.end_ns
            if covers or reach_ns <= leaf.start_ns or leaf.start_ns == leaf.end_ns:
                leaf.verb = _DROPPED

    def _write(self, activities: Activity) -> int:
        count, work = 0, cython.cast(cython.int, NO_NODE)
        for at in range(self.count):
            activity = self._ranked(at).activity
            if activity.verb == WORKS and work != NO_NODE and activity.start_ns < activities[work].end_ns:
                # A call has one thread, so work that overlaps other work counts once.
                activities[work].end_ns = max(activities[work].end_ns, activity.end_ns)
            elif activity.verb != _DROPPED:
                activities[count] = activity[0]
                if activity.verb == WORKS:
                    work = count
                count += 1
        return count

    def _settle_work(self, activities: Activity, count: int) -> None:
        """Work cannot have held the call's thread if that sent something meanwhile. It is then a wait."""
        first = 0
        while first < count:
            end, reach_ns, last_sent_ns = first, activities[first].end_ns, activities[first].start_ns
            while end == first or (end < count and activities[end].start_ns < reach_ns):
                reach_ns = max(reach_ns, activities[end].end_ns)
                if activities[end].verb != WORKS:
                    last_sent_ns = max(last_sent_ns, self._sent_ns(activities + end))
                end += 1
            for at in range(first, end):
                if activities[at].verb == WORKS and activities[at].start_ns < last_sent_ns:
                    activities[at].verb = WAITS
            first = end

    def _sent_ns(self, activity: Activity) -> int:
        if activity.verb == CALLS:
            return activity.end_ns - self.tree.nodes[activity.subject].length_ns
        return activity.start_ns
