"""The LogBook engine: what a function node's workers talk to."""

from tailtwin.logbook.appending import Appender, Reply
from tailtwin.logbook.cache import Cache
from tailtwin.logbook.following import Changes, Follower
from tailtwin.logbook.host import Host
from tailtwin.logbook.index import Index
from tailtwin.logbook.messages import (
    Append,
    AskCut,
    Cut,
    Described,
    Fetched,
    Floors,
    FloorsKept,
    Locate,
    Located,
    Read,
    Request,
    Trouble,
)
from tailtwin.logbook.reading import Reader
from tailtwin.logbook.role import Role
from tailtwin.logbook.terms import FAMILY_MARK, Member, Term, named


class Engine(Role):
    def __init__(self, host: Host, me: Member, index: Index, cache: Cache, timeout_ns: int) -> None:
        super().__init__(host, me)
        self.index, self.cache = index, cache
        self._follower = Follower(host, me, self.terms, index, self._on_indexed)
        self._appender = Appender(host, me, cache, timeout_ns, self._follower.on_own)
        self._reader = Reader(host, me, self.terms, self._follower, index, cache, timeout_ns)
        self._cuts_known: list[int] = []
        self._floors_kept: dict[str, int] = {}  # by storage node: the version that it has on disk
        self._changed: dict[str, None] = {}  # the libraries' books
        self._untended: dict[str, None] = {}  # those of them that only another term can make this engine's
        index.clear()
        self.handlers = {
            Cut: self._on_cut,
            Trouble: self._on_trouble,
            Described: self._follower.on_described,
            FloorsKept: self._on_floors_kept,
            Locate: self._reader.on_locate,
            Located: self._reader.on_located,
            Fetched: self._reader.on_fetched,
        }

    def serve(self, request: Request, reply: Reply) -> None:
        if isinstance(request, Append):
            self._appender.append(request, reply)
        elif isinstance(request, Read):
            self._reader.read(request, reply)
        else:
            for (seqnum, name), aux in request.values.items():
                self.cache.put(seqnum, name, aux)
            reply(None)

    def tends(self, book: str) -> bool:
        """Whether this is the engine that collects a book's garbage."""
        term = self.terms[-1]
        return term.logs[term.log_of_book(book)].indexes[:1] == (self.me.name,)

    def take_changed_books(self) -> list[str]:
        """The libraries' books that this engine tends, and that have changed since it was last asked."""
        changed, self._changed = self._changed, {}
        self._untended |= dict.fromkeys(book for book in changed if not self.tends(book))
        return list(filter(self.tends, changed))

    def on_term(self, term: Term) -> None:
        answers = [self._appender.on_cut(ending) for ending in term.endings]
        super().on_term(term)
        self._cuts_known = [0] * len(term.logs)
        self._changed, self._untended = self._untended | self._changed, {}
        self._appender.on_term(term)
        self._follower.on_term()
        self._reader.on_term()
        for answer in filter(None, answers):
            answer()

    def repair(self) -> None:
        self._appender.repair()
        self._follower.repair()
        self._reader.repair()
        for log, known in enumerate(self._cuts_known):
            self.host.send(self.terms[-1].logs[log].sequencers[0], AskCut(len(self.terms), log, known))
        floors = self._follower.floors
        for name in named(self.members, "storage"):
            if (kept := self._floors_kept.get(name, 0)) < floors.version:
                self.host.send(name, Floors(0, floors.since(kept), floors.version))

    def _on_cut(self, sender: str, cut: Cut) -> None:
        if cut.term == len(self.terms) and cut.number > self._cuts_known[cut.log]:
            self._cuts_known[cut.log] = cut.number
            answer = self._appender.on_cut(cut)
            self._follower.on_cut(cut)
            if answer:
                answer()

    def _on_indexed(self, books: Changes) -> None:
        for book in books:
            if FAMILY_MARK in book:
                self._changed[book] = None
        self._reader.on_indexed(books)

    def _on_trouble(self, sender: str, trouble: Trouble) -> None:
        if trouble.term == len(self.terms):
            self._appender.on_trouble(sender, trouble.reason)

    def _on_floors_kept(self, sender: str, kept: FloorsKept) -> None:
        self._floors_kept[sender] = max(
            self._floors_kept.get(sender, 0), min(kept.version, self._follower.floors.version)
        )
