"""The controller: when the members or the layout change, it seals every metalog and starts the next term.

Only the elected one acts, but nothing is lost if two believe that they are: the control plane takes one term
of each number, and any quorum of seals has heard of every cut that was announced.
"""

from collections.abc import Callable

from tailtwin.logbook.host import Host
from tailtwin.logbook.messages import Cut, Seal, Sealed
from tailtwin.logbook.role import Role
from tailtwin.logbook.terms import Layout, Member, Term, majority, named, plan_term


class Controller(Role):
    """`install` offers a term to the control plane. The term that wins comes back through `on_term`."""

    def __init__(self, host: Host, me: Member, layout: Layout, install: Callable[[Term], object]) -> None:
        super().__init__(host, me)
        self.layout = layout
        self.is_elected = False
        self._install = install
        self._seals: list[dict[str, Cut]] | None = None  # by log, once sealing has begun
        self.handlers = {Sealed: self._on_sealed}

    def on_members(self, members: tuple[Member, ...]) -> None:
        """The one with the fewest other roles is elected, and of those the oldest."""
        super().on_members(members)
        candidates = [member for member in members if "controller" in member.roles]
        leader = min(candidates, key=lambda member: (len(member.roles), member.incarnation), default=None)
        self.is_elected = leader == self.me
        self.host.soon(self.repair)

    def on_term(self, term: Term) -> None:
        super().on_term(term)
        self._seals = None

    def repair(self) -> None:
        if not self.is_elected or not self._has_enough():
            return
        if not self.terms:
            self._install(plan_term(1, self.layout, self._servers(), ()))
            return
        term = self.terms[-1]
        if self._seals is None and (term.layout, term.members) != (self.layout, self._servers()):
            self._seals = [{} for _ in term.logs]
        for log, seals in enumerate(self._seals or []):
            for name in term.logs[log].sequencers:
                if name not in seals:
                    self.host.send(name, Seal(term.number, log))
        self._finish()

    def _servers(self) -> tuple[Member, ...]:
        """The latest incarnation of each: the session of the one before may not have expired yet."""
        latest = {member.name: member for member in sorted(self.members)}
        return tuple(member for member in latest.values() if member.roles != ("controller",))

    def _has_enough(self) -> bool:
        """The first term waits for every replica. Later ones go on with a majority of them."""
        wanted = self.layout.replicas, self.layout.metalog_replicas
        alive = (len(named(self._servers(), role)) for role in ("storage", "sequencer"))
        return all(
            count >= (majority(full) if self.terms else full)
            for count, full in zip(alive, wanted, strict=True)
        )

    def _on_sealed(self, sender: str, sealed: Sealed) -> None:
        if self.is_elected and sealed.term == len(self.terms):
            self._seals = self._seals or [{} for _ in self.terms[-1].logs]
            if sender not in self._seals[sealed.last.log]:
                self._seals[sealed.last.log][sender] = sealed.last
                self._finish()

    def _finish(self) -> None:
        term = self.terms[-1]
        if self._seals is None or not self._has_enough():
            return
        for plan, seals in zip(term.logs, self._seals, strict=True):
            if len(plan.sequencers) - len(seals) >= majority(len(plan.sequencers)):
                return  # Those that are not sealed could still append.
        endings = tuple(max(seals.values(), key=lambda cut: cut.number) for seals in self._seals)
        self._install(plan_term(term.number + 1, self.layout, self._servers(), endings))
