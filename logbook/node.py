"""The roles of one process, and the configuration in which one process has them all."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.controller import Controller
from tailtwin.logbook.engine import Engine
from tailtwin.logbook.host import Disk, Host
from tailtwin.logbook.index import Index
from tailtwin.logbook.messages import Cut, Message
from tailtwin.logbook.pacing import Pace
from tailtwin.logbook.role import Role
from tailtwin.logbook.seqnums import first_seqnum
from tailtwin.logbook.sequencer import Sequencer
from tailtwin.logbook.storage import Storage
from tailtwin.logbook.terms import Layout, Member, Term, plan_term
from tailtwin.model.logbook import Logbook
from tailtwin.model.units import nanoseconds, size_bytes

EMBEDDED = Member("embedded", 1, ("engine", "storage", "sequencer"))
MAX_EARLY_MESSAGES = 4096


class Builds(NamedTuple):
    """The class of each role. A check plants its bugs by giving others."""

    engine: type[Engine] = Engine
    storage: type[Storage] = Storage
    sequencer: type[Sequencer] = Sequencer


class Node:
    """`memory` is for an engine, and `install` for a controller, which offers its terms to that."""

    def __init__(
        self,
        host: Host,
        me: Member,
        settings: Logbook,
        pace: Pace,
        disk_of: Callable[[str], Disk],
        memory: tuple[Index, Cache] | None,
        install: Callable[[Term], object],
        builds: Builds | None = None,
    ) -> None:
        self.terms: list[Term] = []
        self.storage = self.engine = self.controller = sequencer = None
        builds, segment_bytes = builds or Builds(), size_bytes(settings.segment)
        if "storage" in me.roles:
            self.storage = builds.storage(host, me, disk_of("storage"), pace, segment_bytes)
        if "sequencer" in me.roles:
            sequencer = builds.sequencer(
                host, me, None if me is EMBEDDED else disk_of("sequencer"), pace, segment_bytes
            )
        if "controller" in me.roles:
            layout = Layout(
                settings.logs, settings.replicas, settings.metalog_replicas, settings.index_replicas
            )
            self.controller = Controller(host, me, layout, install)
        if memory:
            self.engine = builds.engine(host, me, *memory, nanoseconds(settings.timeout))
        # The engine is first, so that its callers are the first to hear of a cut.
        self.roles: list[Role] = [
            role for role in (self.engine, self.storage, sequencer, self.controller) if role
        ]
        self._host, self._repair_ns = host, nanoseconds(settings.repair)
        self._early: deque[tuple[str, Message]] = deque(maxlen=MAX_EARLY_MESSAGES)
        self._handlers: dict[type, list[Callable[[str, Any], None]]] = {}
        for role in self.roles:
            for kind, handler in role.handlers.items():
                self._handlers.setdefault(kind, []).append(handler)
        host.at(host.now_ns + self._repair_ns, self._repair)
        if me is EMBEDDED and self.storage:
            _embed(self, self.storage)

    def receive(self, sender: str, message: Message) -> None:
        if message.term > len(self.terms):
            self._early.append((sender, message))
        else:
            for handler in self._handlers.get(type(message), ()):
                handler(sender, message)

    def learn_terms(self, terms: Sequence[Term]) -> None:
        """`terms` are consecutive, and leave no gap after those that the node knows."""
        for term in terms:
            if term.number == len(self.terms) + 1:
                self.terms.append(term)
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


def _embed(node: Node, storage: Storage) -> None:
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
