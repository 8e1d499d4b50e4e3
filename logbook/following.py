"""Builds an engine's index, term by term, from what the storage nodes say of each shard.

A record enters the index once every shard of its log is accounted for up to it. The engine's own shard needs
no storage node, as the engine has those records at hand.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, repeat

from tailtwin.logbook.floors import FloorTable
from tailtwin.logbook.host import Host
from tailtwin.logbook.index import Index
from tailtwin.logbook.messages import Cut, Described, Entry, Floor, Follow
from tailtwin.logbook.role import empty_cut
from tailtwin.logbook.seqnums import END, first_seqnum, log_of, term_of
from tailtwin.logbook.terms import Member, Term


@dataclass(eq=False)
class _Feed:
    holders: tuple[str, ...]
    is_own: bool
    end: int  # Every record of the shard below this has been heard of.
    turn: int  # which of the holders is asked
    count: int = 0  # of those records
    is_subscribed: bool = False
    overdue: int = 0  # the count that the last repair knew of
    entries: deque[tuple[int, Entry, int]] = field(default_factory=deque)  # with seqnum and shard


@dataclass(eq=False)
class _Log:
    cut: Cut
    feeds: list[_Feed]
    frontier: int
    is_sealed: bool = False


class Follower:
    """`on_indexed` is told the books that have changed, whenever the index moves."""

    def __init__(
        self,
        host: Host,
        me: Member,
        terms: list[Term],
        index: Index,
        on_indexed: Callable[[dict[str, None]], object],
    ) -> None:
        self.floors = FloorTable()
        self.start = 0  # of the first term that has this engine: no read here is older
        self.held: tuple[int, ...] = ()  # logs of the current term
        self._host, self._me, self._terms, self._index, self._on_indexed = host, me, terms, index, on_indexed
        self._number = 0  # of the term being followed
        self._logs: dict[int, _Log] = {}
        self._cuts: dict[tuple[int, int], Cut] = {}  # the last of each log of the current term
        self._floors_seen: dict[str, tuple[int, int]] = {}
        self._own_ends: dict[int, int] = {}  # by log: the last run of the engine's own that was ordered
        self._scope: object = None  # which books are held

    def on_term(self) -> None:
        term = self._terms[-1]
        self._cuts.clear()
        if not self.start and not term.has(self._me):
            return
        self.start = self.start or first_seqnum(term.number)
        self.held = tuple(log for log, plan in enumerate(term.logs) if self._me.name in plan.indexes)
        scope = "all" if len(self.held) == len(term.logs) else self.held and (len(term.logs), self.held)
        if scope != self._scope:
            self._scope = scope
            self._start_over()
        else:
            self._take_endings()
            self._advance()

    def on_cut(self, cut: Cut) -> None:
        self._cuts[cut.term, cut.log] = cut
        log = self._logs.get(cut.log) if cut.term == self._number else None
        if log and not log.is_sealed and cut.number > log.cut.number:
            log.cut = cut
            self._advance()

    def on_own(self, shard: int, first: int, entries: list[Entry]) -> None:
        """If the index is still on an earlier term, it will ask the storage nodes for these."""
        self._own_ends[log_of(first)] = first
        log = self._logs.get(log_of(first)) if term_of(first) == self._number else None
        if log and (feed := log.feeds[shard]).is_own:
            feed.entries.extend(zip(count(first), entries, repeat(shard)))
            feed.end, feed.count = first + len(entries), feed.count + len(entries)

    def on_described(self, sender: str, page: Described) -> None:
        for floor in page.floors:
            self.lift(floor)
        if page.floors_seen:
            self._floors_seen[sender] = page.floors_seen
        log = self._logs.get(page.log) if page.term == self._number else None
        if log is None or (feed := log.feeds[page.shard]).is_own:
            return
        if page.start > feed.end:
            if feed.is_subscribed:  # Something was lost on the way.
                self._follow(log, page.shard)
            return
        is_news = page.end > feed.end
        feed.entries.extend((*pair, page.shard) for pair in page.entries if pair[0] >= feed.end)
        feed.end = max(feed.end, page.end)
        if page.count is not None:
            feed.count, feed.is_subscribed = max(feed.count, page.count), True
        elif is_news:
            feed.overdue = -1
            self._follow(log, page.shard)
        self._advance()

    def lift(self, floor: Floor) -> None:
        if self.floors.lift(floor):
            self._index.trim(*floor)

    def repair(self) -> None:
        for log in self._logs.values():
            for shard, feed in enumerate(log.feeds):
                is_stuck = feed.count < feed.overdue or not (feed.is_subscribed or feed.overdue < 0)
                if is_stuck and self._is_wanted(log, shard):
                    feed.turn += 1
                    self._follow(log, shard)
                feed.overdue = log.cut.counts[shard]

    def _start_over(self) -> None:
        self._index.clear()
        for floor in self.floors.since(0):
            self._index.trim(*floor)
        self._number, self._logs = 0, {}
        if self.held:
            self._index.open(first_seqnum(len(self._terms)), self._scope == "all")
            self._advance()

    def _begin_term(self) -> None:
        self._number += 1
        self._index.begin_term(self._number)
        term = self._terms[self._number - 1]
        # Under another number of logs, the books that are held now lay in any of them.
        is_alike = self._scope != "all" and len(term.logs) == len(self._terms[-1].logs)
        mine = term.engines.index(self._me.name) if term.has(self._me) else None
        self._logs = {}
        for number in self.held if is_alike else range(len(term.logs)):
            start = first_seqnum(term.number, number)
            is_fresh = self._own_ends.get(number, 0) < start
            feeds = [
                _Feed(holders, is_fresh and shard == mine, start, mine or 0)
                for shard, holders in enumerate(term.logs[number].shards)
            ]
            cut = self._cuts.get((term.number, number)) or empty_cut(term, number)
            self._logs[number] = _Log(cut, feeds, start)
        self._take_endings()
        for log in self._logs.values():
            for shard in range(len(log.feeds)):
                self._follow(log, shard)

    def _take_endings(self) -> None:
        if self._number < len(self._terms):
            for number, log in self._logs.items():
                log.cut, log.is_sealed = self._terms[self._number].endings[number], True

    def _is_wanted(self, log: _Log, shard: int) -> bool:
        feed = log.feeds[shard]
        return not feed.is_own and (not log.is_sealed or feed.count < log.cut.counts[shard])

    def _follow(self, log: _Log, shard: int) -> None:
        feed = log.feeds[shard]
        if self._is_wanted(log, shard):
            holder = feed.holders[feed.turn % len(feed.holders)]
            feed.is_subscribed = False
            seen = self._floors_seen.get(holder, (0, 0))
            self._host.send(holder, Follow(self._number, log.cut.log, shard, feed.end, seen))

    def _advance(self) -> None:
        books: dict[str, None] = {}
        while self.held:
            for log in self._logs.values():
                self._merge(log, books)
            if self._number == len(self._terms):
                break
            if not all(log.is_sealed and log.frontier >= log.cut.end for log in self._logs.values()):
                break
            self._begin_term()
        self._on_indexed(books)

    def _merge(self, log: _Log, books: dict[str, None]) -> None:
        cut = log.cut
        frontier = END if log.feeds else cut.end
        for feed, wanted in zip(log.feeds, cut.counts, strict=True):
            frontier = min(frontier, max(feed.end, cut.end) if feed.count >= wanted else feed.end)
        if frontier <= log.frontier:
            return
        ready = []
        for feed in log.feeds:
            while feed.entries and feed.entries[0][0] < frontier:
                ready.append(feed.entries.popleft())
        ready.sort()
        for seqnum, entry, shard in ready:
            if entry.trim_before:
                self.lift(Floor(entry.book, min(entry.trim_before, seqnum), seqnum + 1))
            else:
                self._index.add(seqnum, shard, entry.book, entry.tags)
            books[entry.book] = None
        log.frontier = frontier
        self._index.reach(frontier)
