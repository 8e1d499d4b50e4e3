"""What the four roles have in common."""

from collections.abc import Callable
from typing import Any

from tailtwin.logbook.host import Host
from tailtwin.logbook.messages import Cut
from tailtwin.logbook.seqnums import first_seqnum
from tailtwin.logbook.terms import Member, Term


class Role:
    def __init__(self, host: Host, me: Member) -> None:
        self.host, self.me = host, me
        self.terms: list[Term] = []  # Term n is at n - 1.
        self.members: tuple[Member, ...] = ()  # those that the control plane takes to be alive
        self.handlers: dict[type, Callable[[str, Any], None]] = {}

    def on_term(self, term: Term) -> None:
        """Terms come in order, every one of them."""
        self.terms.append(term)

    def on_members(self, members: tuple[Member, ...]) -> None:
        self.members = members

    def repair(self) -> None:
        """Called every so often: ask or say again whatever may have been lost."""


def empty_cut(term: Term, log: int) -> Cut:
    shards = len(term.engines)
    return Cut(term.number, log, 0, first_seqnum(term.number, log), [0] * shards, [[]] * shards)
