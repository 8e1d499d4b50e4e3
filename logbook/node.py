"""The roles of one process, and the configuration in which one process has them all."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from tailtwin.logbook.host import Host
from tailtwin.logbook.messages import Cut, Message
from tailtwin.logbook.role import Role
from tailtwin.logbook.seqnums import first_seqnum
from tailtwin.logbook.storage import Storage
from tailtwin.logbook.terms import Layout, Member, Term, plan_term

EMBEDDED = Member("embedded", 1, ("engine", "storage", "sequencer"))
MAX_EARLY_MESSAGES = 4096


class Node:
    def __init__(self, host: Host, roles: Sequence[Role], repair_ns: int) -> None:
        self.roles = roles
        self.term_count = 0
        self._host, self._repair_ns = host, repair_ns
        self._early: deque[tuple[str, Message]] = deque(maxlen=MAX_EARLY_MESSAGES)
        self._handlers: dict[type, list[Callable[[str, Any], None]]] = {}
        for role in roles:
            for kind, handler in role.handlers.items():
                self._handlers.setdefault(kind, []).append(handler)
        host.at(host.now_ns + repair_ns, self._repair)

    def receive(self, sender: str, message: Message) -> None:
        if message.term > self.term_count:
            self._early.append((sender, message))
        else:
            for handler in self._handlers.get(type(message), ()):
                handler(sender, message)

    def learn_terms(self, terms: Sequence[Term]) -> None:
        """`terms` are consecutive, and leave no gap after those that the node knows."""
        for term in terms:
            if term.number == self.term_count + 1:
                self.term_count += 1
                for role in self.roles:
                    role.on_term(term)
        for _ in range(len(self._early)):
            self.receive(*self._early.popleft())

    def learn_members(self, members: tuple[Member, ...]) -> None:
        for role in self.roles:
            role.on_members(members)

    def _repair(self) -> None:
        self._host.at(self._host.now_ns + self._repair_ns, self._repair)
        for role in self.roles:
            role.repair()


def embed(node: Node, storage: Storage) -> None:
    """Start a node that is `EMBEDDED`, with no control plane and no metalog on disk.

    Each run is a term with one shard, whose order is that of its ids. So the journal alone says how each term
    ended, and an append needs one sync and not two.
    """
    counts = {stream[0]: shard for stream, shard in storage.archive.shards.items() if shard.received}
    layout, terms = Layout(1, 1, 1), []
    endings: tuple[Cut, ...] = ()
    for number in range(1, max(counts, default=0) + 1):
        terms.append(plan_term(number, layout, (Member(EMBEDDED.name, 0, EMBEDDED.roles),), endings))
        ordered, received = (counts[number].ordered, counts[number].received) if number in counts else (0, 0)
        first = first_seqnum(number)
        runs = [(ordered, received - ordered, first + ordered)] if received > ordered else []
        endings = (Cut(number, 0, 1, first + received, [received], [runs]),)
    node.learn_members((EMBEDDED,))
    node.learn_terms([*terms, plan_term(len(terms) + 1, layout, (EMBEDDED,), endings)])
