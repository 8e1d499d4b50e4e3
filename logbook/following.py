# cython: boundscheck=True, wraparound=True
"""Builds an engine's index, term by term, from what the storage nodes say of each shard.

A record enters the index once every shard of its log is accounted for up to it. The engine's own shard needs
no storage node, as the engine has those records at hand.
"""

from collections import deque
from collections.abc import Callable

import cython

from tailtwin.logbook.floors import FloorTable
from tailtwin.logbook.host import Host
from tailtwin.logbook.index import Index
from tailtwin.logbook.messages import Cut, Described, Entry, Floor, Follow, Tag
from tailtwin.logbook.role import empty_cut
from tailtwin.logbook.seqnums import END, first_seqnum, log_of, term_of
from tailtwin.logbook.terms import Member, Term

Changes = dict[str, list[tuple[Tag, ...]]]  # by book: the tags of each new record


class _Feed:
    def __init__(self, holders: tuple[str, ...], is_own: bool, start: int, turn: int) -> None:
        self.holders, self.is_own = holders, is_own
        self.end = start  # Every record of the shard below this has been heard of.
        self.count = 0  # of those records
        self.turn = turn  # which of the holders is asked
        self.is_subscribed = False
        self.overdue = 0  # the count that the last repair knew of
        self.entries: deque[tuple[int, Entry, int]] = deque()  # with seqnum and shard


class _Log:
    def __init__(self, cut: Cut, feeds: list[_Feed], frontier: int) -> None:
        self.cut, self.feeds, self.frontier = cut, feeds, frontier
        self.is_sealed = False

    def is_whole(self) -> bool:
        return self.is_sealed and self.frontier >= self.cut.end


class Follower:
    """`on_indexed` is told what has changed, whenever the index moves."""

    def __init__(
        self,
        host: Host,
        me: Member,
        terms: list[Term],
        index: Index,
        on_indexed: Callable[[Changes], object],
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

    @cython.locals(log=_Log)
    def on_cut(self, cut: Cut) -> None:
        self._cuts[cut.term, cut.log] = cut
        log = self._logs.get(cut.log) if cut.term == self._number else None
        if log and not log.is_sealed and cut.number > log.cut.number:
            log.cut = cut
            self._advance()

    @cython.locals(log=_Log, feed=_Feed)
    def on_own(self, shard: int, first: int, entries: list[Entry]) -> None:
        """If the index is still on an earlier term, it will ask the storage nodes for these."""
        number = log_of(first)
        self._own_ends[number] = first
        log = self._logs.get(number) if term_of(first) == self._number else None
        feed = log.feeds[shard] if log else None
        if feed and feed.is_own:
            for seqnum, entry in enumerate(entries, first):
                feed.entries.append((seqnum, entry, shard))
            feed.end, feed.count = first + len(entries), feed.count + len(entries)

    @cython.locals(log=_Log, feed=_Feed)
    def on_described(self, sender: str, page: Described) -> None:
        for floor in page.floors:
            self.lift(floor)
        if page.floors_seen:
            self._floors_seen[sender] = page.floors_seen
        log = self._logs.get(page.log) if page.term == self._number else None
        feed = log.feeds[page.shard] if log else None
        if log is None or feed is None or feed.is_own:
            return
        if page.start > feed.end:
            if feed.is_subscribed:  # Something was lost on the way.
                self._follow(log, page.shard)
            return
        is_news = page.end > feed.end
        for seqnum, entry in page.entries:
            if seqnum >= feed.end:
                feed.entries.append((seqnum, entry, page.shard))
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

    @cython.locals(log=_Log, feed=_Feed)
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

    @cython.locals(log=_Log)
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

    @cython.locals(log=_Log)
    def _take_endings(self) -> None:
        if self._number < len(self._terms):
            for number, log in self._logs.items():
                log.cut, log.is_sealed = self._terms[self._number].endings[number], True

    @cython.locals(feed=_Feed)
    def _is_wanted(self, log: _Log, shard: int) -> bool:
        feed = log.feeds[shard]
        return not feed.is_own and (not log.is_sealed or feed.count < log.cut.counts[shard])

    @cython.locals(feed=_Feed)
    def _follow(self, log: _Log, shard: int) -> None:
        feed = log.feeds[shard]
        if self._is_wanted(log, shard):
            holder = feed.holders[feed.turn % len(feed.holders)]
            feed.is_subscribed = False
            seen = self._floors_seen.get(holder, (0, 0))
            self._host.send(holder, Follow(self._number, log.cut.log, shard, feed.end, seen))

    def _advance(self) -> None:
        books: Changes = {}
        while self.held:
            for log in self._logs.values():
                self._merge(log, books)
            if self._number == len(self._terms):
                break
            if not all(map(_Log.is_whole, self._logs.values())):
                break
            self._begin_term()
        self._on_indexed(books)

    @cython.locals(feed=_Feed, frontier=cython.longlong)
    def _merge(self, log: _Log, books: Changes) -> None:
        cut = log.cut
        frontier = END if log.feeds else cut.end
        for shard, feed in enumerate(log.feeds):
            frontier = min(frontier, max(feed.end, cut.end) if feed.count >= cut.counts[shard] else feed.end)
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
            books.setdefault(entry.book, []).append(entry.tags)
        log.frontier = frontier
        self._index.reach(frontier)
