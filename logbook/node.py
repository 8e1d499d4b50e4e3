"""The roles of one process."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.controller import Controller
from tailtwin.logbook.engine import Engine
from tailtwin.logbook.host import Disk, Host
from tailtwin.logbook.index import Index
from tailtwin.logbook.messages import Message
from tailtwin.logbook.pacing import Pace
from tailtwin.logbook.role import Role
from tailtwin.logbook.sequencer import Sequencer
from tailtwin.logbook.soloist import EMBEDDED, Soloist, terms_of
from tailtwin.logbook.storage import Storage
from tailtwin.logbook.terms import Layout, Member, Term
from tailtwin.model.logbook import Logbook
from tailtwin.model.units import nanoseconds, size_bytes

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
        self.storage = self.engine = self.controller = None
        sequencer: Role | None = None
        builds, segment_bytes = builds or Builds(), size_bytes(settings.segment)
        if "storage" in me.roles:
            self.storage = builds.storage(host, me, disk_of("storage"), pace, segment_bytes)
        if me is EMBEDDED:
            sequencer = Soloist(host)
        elif "sequencer" in me.roles:
            sequencer = builds.sequencer(host, me, disk_of("sequencer"), pace, segment_bytes)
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
            self.learn_members((EMBEDDED,))
            self.learn_terms(terms_of(self.storage.archive))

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
