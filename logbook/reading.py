"""An engine's reads: through an index, its own or another's, then the cache, then a storage node."""

from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count

import msgspec

from tailtwin.logbook.appending import Reply
from tailtwin.logbook.cache import Cache
from tailtwin.logbook.following import Changes, Follower
from tailtwin.logbook.host import Host
from tailtwin.logbook.index import Index
from tailtwin.logbook.messages import ENTRY, Entry, Failed, Fetch, Fetched, Found, Locate, Located, Read, Tag
from tailtwin.logbook.seqnums import log_of, term_of
from tailtwin.logbook.terms import Member, Term
from tailtwin.model.units import SECOND, format_ns

LONGEST_ALARM_NS = SECOND  # A host's alarms cannot be cancelled, and outlast a read that is answered early.
Place = tuple[int, int, int, int]

_encode = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode


def from_cache(cache: Cache, place: Place, with_entry: bool, aux_name: str | None) -> Found | None:
    """The answer, unless it needs a record that is not cached."""
    seqnum, _, floor, position = place
    found = Found(seqnum, floor, position)
    if seqnum:
        if with_entry:
            cached = cache.get(seqnum, ENTRY)
            if cached is None:
                return None
            found.entry = _decode_entry(cached)
        if aux_name is not None:
            found.aux = cache.get(seqnum, aux_name)
    return found


@dataclass(eq=False, slots=True)
class _Ticket:
    number: int
    read: Read
    reply: Reply
    wait_until_ns: int
    turn: int  # which replica is asked
    asker: tuple[str, int] | None = None  # another engine and its ticket, which want only the place
    place: Place | None = None  # set while the record is being fetched
    is_remote: bool = False
    is_overdue: bool = False
    damages: dict[str, str] = field(default_factory=dict)


class Reader:
    def __init__(
        self,
        host: Host,
        me: Member,
        terms: list[Term],
        follower: Follower,
        index: Index,
        cache: Cache,
        timeout_ns: int,
    ) -> None:
        self._host, self._me, self._terms, self._follower = host, me, terms, follower
        self._index, self._cache, self._timeout_ns = index, cache, timeout_ns
        # An answer that was meant for an earlier incarnation must match no ticket.
        self._numbers = count((me.incarnation % 2**22) << 40)
        self._tickets: dict[int, _Ticket] = {}
        self._behind: list[_Ticket] = []  # their positions are ahead of the index
        # Those that wait for a record, by book and tag.
        self._watching: dict[str, dict[Tag | None, dict[int, _Ticket]]] = {}
        self._turn = 0

    def read(self, read: Read, reply: Reply, asker: tuple[str, int] | None = None) -> None:
        ticket = _Ticket(
            next(self._numbers), read, reply, self._host.now_ns + read.wait_ns, self._turn, asker
        )
        self._tickets[ticket.number] = ticket
        self._locate(ticket)
        if read.wait_ns:
            self._time_wait(ticket.number)

    def on_indexed(self, books: Changes) -> None:
        woken, self._behind = self._behind, []
        for book in books if self._watching else ():
            if watched := self._watching.get(book):
                for tag in chain([None], *books[book]):
                    if tag in watched:
                        woken += watched.pop(tag).values()
                if not watched:
                    del self._watching[book]
        for ticket in woken:
            if ticket.number in self._tickets:
                self._locate(ticket)

    def on_term(self) -> None:
        term = self._terms[-1]
        self._turn = term.engines.index(self._me.name) if term.has(self._me) else 0
        for watched in self._watching.values():
            for tickets in watched.values():
                self._behind += tickets.values()
        self._watching.clear()
        self.on_indexed({})

    def on_locate(self, sender: str, locate: Locate) -> None:
        self.read(locate.read, lambda failure: None, (sender, locate.ticket))

    def on_located(self, sender: str, located: Located) -> None:
        ticket = self._tickets.get(located.ticket)
        if ticket and ticket.is_remote and located.place[3] >= ticket.read.position:
            self._load(ticket, located.place)

    def on_fetched(self, sender: str, fetched: Fetched) -> None:
        ticket = self._tickets.get(fetched.ticket)
        if ticket is None or ticket.place is None:
            return
        seqnum, _, floor, position = ticket.place
        if fetched.entry:
            self._cache.put(seqnum, ENTRY, _encode(fetched.entry))
            aux = None if ticket.read.aux_name is None else self._cache.get(seqnum, ticket.read.aux_name)
            self._end(ticket, Found(seqnum, floor, position, fetched.entry, aux))
        elif fetched.floor:
            # Under a new number, so that a late copy of the trimmed record is not taken for the next.
            del self._tickets[ticket.number]
            position = max(position, fetched.floor.position)
            self.read(msgspec.structs.replace(ticket.read, position=position), ticket.reply)
        else:
            if fetched.damage:
                ticket.damages[sender] = fetched.damage
            if len(ticket.damages) == len(self._holders(ticket.place)):
                self._end(ticket, Failed(ticket.damages[sender]))
            elif fetched.damage or not ticket.is_overdue:
                ticket.turn, ticket.is_overdue = ticket.turn + 1, True
                self._fetch(ticket, ticket.place)

    def repair(self) -> None:
        now_ns = self._host.now_ns
        for ticket in list(self._tickets.values()):
            if now_ns > ticket.wait_until_ns + self._timeout_ns:
                late = f"the log did not answer the read within {format_ns(self._timeout_ns)}"
                self._end(ticket, Failed(next(iter(ticket.damages.values()), late)))
            elif ticket.is_overdue and (ticket.place or (ticket.is_remote and now_ns > ticket.wait_until_ns)):
                self._turn = ticket.turn = ticket.turn + 1
                if ticket.place:
                    self._fetch(ticket, ticket.place)
                else:
                    self._locate(ticket)
            ticket.is_overdue = True

    def _locate(self, ticket: _Ticket) -> None:
        read, term = ticket.read, self._terms[-1] if self._terms else None
        left_ns = max(0, ticket.wait_until_ns - self._host.now_ns)
        log = term.log_of_book(read.book) if term else 0
        if not self._follower.start:
            self._behind.append(ticket)
            return
        if term and log not in self._follower.held and (indexes := term.logs[log].indexes):
            if ticket.asker:
                del self._tickets[ticket.number]  # It will ask the index of the new term.
                return
            ticket.is_remote = True
            position = max(read.position, self._follower.start)
            read = msgspec.structs.replace(read, position=position, wait_ns=left_ns)
            self._host.send(indexes[ticket.turn % len(indexes)], Locate(term.number, ticket.number, read))
            return
        ticket.is_remote = False
        place = self._index.find(read.book, read.tag, read.bound, read.forward, read.position, True)
        if place is None:
            self._behind.append(ticket)
        elif not place[0] and left_ns:
            self._watching.setdefault(read.book, {}).setdefault(read.tag, {})[ticket.number] = ticket
        elif ticket.asker:
            del self._tickets[ticket.number]
            self._host.send(ticket.asker[0], Located(len(self._terms), ticket.asker[1], place))
        else:
            self._load(ticket, place)

    def _time_wait(self, number: int) -> None:
        if (ticket := self._tickets.get(number)) is None:
            return
        now_ns, book, tag = self._host.now_ns, ticket.read.book, ticket.read.tag
        if now_ns < ticket.wait_until_ns:
            due_ns = min(ticket.wait_until_ns, now_ns + LONGEST_ALARM_NS)
            self._host.at(due_ns, partial(self._time_wait, number))
        elif (watched := self._watching.get(book, {})).get(tag, {}).pop(number, None):
            if not watched[tag]:
                del watched[tag]
            if not watched:
                del self._watching[book]
            self._locate(ticket)

    def _load(self, ticket: _Ticket, place: Place) -> None:
        if found := from_cache(self._cache, place, ticket.read.with_entry, ticket.read.aux_name):
            self._end(ticket, found)
        else:
            ticket.place, ticket.is_remote, ticket.is_overdue = place, False, False
            self._fetch(ticket, place)

    def _holders(self, place: Place) -> tuple[str, ...]:
        return self._terms[term_of(place[0]) - 1].logs[log_of(place[0])].shards[place[1]]

    def _fetch(self, ticket: _Ticket, place: Place) -> None:
        holders = self._holders(place)
        fetch = Fetch(term_of(place[0]), ticket.number, place[1], place[0], ticket.read.book)
        self._host.send(holders[ticket.turn % len(holders)], fetch)

    def _end(self, ticket: _Ticket, answer: Found | Failed) -> None:
        del self._tickets[ticket.number]
        ticket.reply(answer)
