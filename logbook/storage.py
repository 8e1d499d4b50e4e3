"""A storage node: keeps replicas of shards, reports its progress, and describes its records to indexes."""

from dataclasses import dataclass, field
from functools import partial

from tailtwin.logbook.archive import Archive, Shard
from tailtwin.logbook.host import Disk, Host
from tailtwin.logbook.journal import Damaged, Journal
from tailtwin.logbook.messages import (
    AskCut,
    Cut,
    Described,
    Entry,
    Fetch,
    Fetched,
    Floors,
    FloorsKept,
    Follow,
    Progress,
    Store,
    Trouble,
)
from tailtwin.logbook.pacing import Pace, Pacer
from tailtwin.logbook.role import Role
from tailtwin.logbook.seqnums import log_of
from tailtwin.logbook.terms import Member, Term

PAGE_RECORDS = 2048
PAGE_BYTES = 4 * 2**20
MAX_EARLY_BATCHES = 256


@dataclass(eq=False)
class _Replica:
    """A shard of the current term."""

    shard: Shard
    stored: int = 0  # These two are as of the last sync.
    settled: int = 0
    reported: int = 0
    known_to_engine: int = 0
    early: dict[int, list[Entry]] = field(default_factory=dict)  # batches that overtook one before them
    followers: dict[str, None] = field(default_factory=dict)


class Storage(Role):
    def __init__(self, host: Host, me: Member, disk: Disk, pace: Pace, segment_bytes: int) -> None:
        super().__init__(host, me)
        self.journal = Journal(host, disk, segment_bytes, self._on_trouble)
        self.archive = Archive(self.journal)
        # An embedded log's report is as good as its cut.
        self._pacer = Pacer(host, pace, "cut_at" if "engine" in me.roles else "report_at", self._report)
        self._logs: list[dict[int, _Replica]] = []  # by log, then by shard
        self._cuts_known: list[int] = []
        self._unreported = 0
        self.handlers = {
            Store: self._on_store,
            Cut: self._on_cut,
            Follow: self._on_follow,
            Fetch: self._on_fetch,
            Floors: self._on_floors,
        }

    def on_term(self, term: Term) -> None:
        for ending in term.endings:
            for number, runs in enumerate(ending.runs):
                if shard := self.archive.shards.get((ending.term, ending.log, number)):
                    self._order(
                        shard, ending, self._replica(ending.term, ending.log, number) if runs else None
                    )
                    shard.waiting.clear()  # Their engine appends them again in the new term.
        super().on_term(term)
        self._cuts_known = [0] * len(term.logs)
        self._logs = [
            {
                number: _Replica(self.archive.shard((term.number, log, number)))
                for number, holders in enumerate(plan.shards)
                if self.me.name in holders and term.has(self.me)
            }
            for log, plan in enumerate(term.logs)
        ]

    def repair(self) -> None:
        self.journal.retry()
        self.archive.reclaim()
        for log, replicas in enumerate(self._logs):
            if any(replica.shard.waiting for replica in replicas.values()):
                self._send_progress(log)
                term = self.terms[-1]
                self.host.send(term.logs[log].sequencers[0], AskCut(term.number, log, self._cuts_known[log]))

    def _replica(self, term: int, log: int, shard: int) -> _Replica | None:
        return self._logs[log].get(shard) if term == len(self.terms) else None

    def _on_store(self, sender: str, store: Store) -> None:
        replica = self._replica(store.term, store.log, store.shard)
        if replica is None:
            return
        shard = replica.shard
        replica.known_to_engine = max(replica.known_to_engine, store.ordered)
        if store.first_id > shard.received:
            if len(replica.early) < MAX_EARLY_BATCHES:
                replica.early[store.first_id] = store.entries
            return
        entries = store.entries[shard.received - store.first_id :]
        if not entries:
            self.host.send(sender, Trouble(store.term, self.journal.trouble))
            return
        self.archive.store(shard, entries)
        while replica.early and (first_id := min(replica.early)) <= shard.received:
            self.archive.store(shard, replica.early.pop(first_id)[shard.received - first_id :])
        self.when_stored(partial(self._on_stored, replica, shard.received, shard.ordered))

    def when_stored(self, callback: partial[None]) -> None:
        self.journal.when_durable(callback)

    def _on_stored(self, replica: _Replica, received: int, ordered: int) -> None:
        self._unreported += received - replica.stored
        replica.stored, replica.settled = received, ordered
        self._pacer.offer(self._unreported)

    def _report(self) -> int:
        for log, replicas in enumerate(self._logs):
            if any(replica.stored > replica.reported for replica in replicas.values()):
                self._send_progress(log)
        records, self._unreported = self._unreported, 0
        return records

    def _send_progress(self, log: int) -> None:
        shards = []
        for number, replica in self._logs[log].items():
            replica.reported = replica.stored
            shards.append((number, replica.stored, min(replica.settled, replica.known_to_engine)))
        term = self.terms[-1]
        self.host.send(term.logs[log].sequencers[0], Progress(term.number, log, shards))

    def _on_cut(self, sender: str, cut: Cut) -> None:
        if cut.term == len(self.terms) and cut.number > self._cuts_known[cut.log]:
            self._cuts_known[cut.log] = cut.number
            for number, replica in self._logs[cut.log].items():
                if cut.counts[number] > replica.shard.ordered:
                    self._order(replica.shard, cut, replica)
            self.journal.write_behind()

    def _order(self, shard: Shard, cut: Cut, replica: _Replica | None) -> None:
        start, described = shard.end, []
        for run in cut.runs[shard.stream[2]]:
            if run[0] == shard.ordered:
                entries = self.archive.order(shard, run)
                if replica and replica.followers:
                    described += [
                        (seqnum, _without_data(entry)) for seqnum, entry in enumerate(entries, run[2])
                    ]
        if replica and described:
            news = Described(*shard.stream, start, shard.end, shard.ordered, described)
            for follower in replica.followers:
                self.host.send(follower, news)

    def _on_follow(self, sender: str, follow: Follow) -> None:
        stream = follow.term, follow.log, follow.shard
        shard = self.archive.shards.get(stream) or Shard(stream)
        page = Described(*stream, follow.start, shard.end, shard.ordered, [])
        read_bytes = 0
        try:
            for seqnum, entry in self.archive.read_from(shard, follow.start):
                if len(page.entries) == PAGE_RECORDS or read_bytes > PAGE_BYTES:
                    page.end, page.count = seqnum, None
                    break
                page.entries.append((seqnum, _without_data(entry)))
                read_bytes += len(entry.data)
        except Damaged:
            return  # The index turns to another replica.
        incarnation, version = follow.floors_seen
        page.floors = self.archive.floors.since(version if incarnation == self.me.incarnation else 0)
        page.floors_seen = self.me.incarnation, self.archive.floors.version
        self.host.send(sender, page)
        if page.count is not None and (replica := self._replica(*stream)):
            replica.followers[sender] = None

    def _on_fetch(self, sender: str, fetch: Fetch) -> None:
        answer = Fetched(fetch.term, fetch.ticket)
        floor = self.archive.floors.of(fetch.book)
        if fetch.seqnum < floor.seqnum:
            answer.floor = floor
        elif shard := self.archive.shards.get((fetch.term, log_of(fetch.seqnum), fetch.shard)):
            try:
                seqnum, entry = next(self.archive.read_from(shard, fetch.seqnum), (0, None))
                answer.entry = entry if seqnum == fetch.seqnum else None
            except Damaged as error:
                answer.damage = str(error)
        self.host.send(sender, answer)

    def _on_floors(self, sender: str, floors: Floors) -> None:
        self.archive.trim(floors.floors)
        self.journal.when_durable(partial(self.host.send, sender, FloorsKept(0, floors.version)))

    def _on_trouble(self, reason: str | None) -> None:
        for engine in self.terms[-1].engines if self.terms else ():
            self.host.send(engine, Trouble(len(self.terms), reason))


def _without_data(entry: Entry) -> Entry:
    return Entry(entry.book, entry.tags, b"", entry.trim_before)
