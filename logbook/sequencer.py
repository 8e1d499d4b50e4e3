"""A sequencer: as a primary it turns progress into cuts, and as a secondary it keeps them.

One that restarts is a new incarnation, and so is no member of any term that it served. It counts as sealed
for those, which is why a seal need not be written to disk.
"""

from functools import partial

import msgspec

from tailtwin.logbook.host import Disk, Host
from tailtwin.logbook.journal import Journal
from tailtwin.logbook.messages import Accepted, AskCut, Cut, Progress, Propose, Seal, Sealed
from tailtwin.logbook.pacing import Pace, Pacer
from tailtwin.logbook.role import Role, empty_cut
from tailtwin.logbook.seqnums import MAX_LENGTH, first_seqnum
from tailtwin.logbook.terms import Member, Term, majority, named

_encode = msgspec.msgpack.Encoder().encode


class Primary:
    """Appends to one metalog, one cut at a time."""

    def __init__(self, sequencer: "Sequencer", term: Term, log: int, pace: Pace) -> None:
        self.committed = empty_cut(term, log)
        self.proposed: Cut | None = None
        self._sequencer, self._host, self._plan = sequencer, sequencer.host, term.logs[log]
        self._stored = [dict.fromkeys(holders, 0) for holders in self._plan.shards]
        self._settled = [dict.fromkeys(holders, 0) for holders in self._plan.shards]
        self._replicated = [0] * len(term.engines)  # the least of each shard's `_stored`
        self._engines = term.engines
        self._acceptors: set[str] = set()
        self._pacer = Pacer(self._host, pace, "cut_at", self._propose)

    def on_progress(self, sender: str, progress: Progress) -> None:
        for shard, stored, settled in progress.shards:
            if stored > self._stored[shard][sender]:
                self._stored[shard][sender] = stored
                self._replicated[shard] = self._sequencer.replicated(self._stored[shard])
                self._settled[shard][sender] = settled
        self._consider()

    def on_accepted(self, sender: str, number: int) -> None:
        cut = self.proposed
        if cut is None or cut.number != number:
            return
        self._acceptors.add(sender)
        if len(self._acceptors) >= majority(len(self._plan.sequencers)):
            before, self.committed, self.proposed = self.committed, cut, None
            moved = [shard for shard, count in enumerate(cut.counts) if count > before.counts[shard]]
            engines = [self._engines[shard] for shard in moved]
            holders = [name for shard in moved for name in self._plan.shards[shard]]
            for name in dict.fromkeys([*engines, *holders, *self._plan.indexes]):
                self._host.send(name, cut)
            self._consider()

    def replicate(self) -> None:
        if self.proposed is not None:
            for name in self._plan.sequencers:
                if name not in self._acceptors:
                    self._host.send(name, Propose(self.proposed.term, self.proposed))

    def _consider(self) -> None:
        if self.proposed is None and (records := sum(self._replicated) - sum(self.committed.counts)):
            self._pacer.offer(records)

    def _propose(self) -> int:
        last = self.committed
        if self.proposed is not None or not self._sequencer.serves(last.term):
            return 0
        end, runs = last.end, []
        for shard, count in enumerate(self._replicated):
            settled, before = min(self._settled[shard].values()), last.counts[shard]
            runs.append([run for run in last.runs[shard] if run[0] >= settled])
            if count > before:
                runs[shard].append((before, count - before, end))
                end += count - before
        if end - first_seqnum(last.term, last.log) > MAX_LENGTH:
            self._sequencer.sealed_term = last.term  # It has run out of numbers, and the next term has more.
            return 0
        self.proposed = Cut(last.term, last.log, last.number + 1, end, self._replicated.copy(), runs)
        self._acceptors.clear()
        self.replicate()
        return end - last.end


class Sequencer(Role):
    def __init__(self, host: Host, me: Member, disk: Disk, pace: Pace, segment_bytes: int) -> None:
        super().__init__(host, me)
        self.sealed_term = 0
        self.journal = Journal(host, disk, segment_bytes, lambda trouble: None)
        self._pace = pace
        self._primaries: dict[int, Primary] = {}
        self._accepted: dict[int, Cut] = {}  # the last of each log
        self._is_member = self._dropping = False
        for _, _, content in self.journal.recover():
            cut = msgspec.msgpack.decode(content, type=Cut)
            self._accepted[cut.log] = cut
        self.handlers = {
            Progress: self._on_progress,
            Propose: self._on_propose,
            Accepted: self._on_accepted,
            AskCut: self._on_ask,
            Seal: self._on_seal,
        }

    def serves(self, term: int) -> bool:
        return self._is_member and term == len(self.terms) > self.sealed_term

    def replicated(self, stored: dict[str, int]) -> int:
        """How many of a shard's records may be ordered, given how many each of its storage nodes has."""
        return min(stored.values())

    def on_term(self, term: Term) -> None:
        super().on_term(term)
        self._is_member = term.has(self.me)
        self._primaries = {
            log: Primary(self, term, log, self._pace)
            for log, plan in enumerate(term.logs)
            if self._is_member and plan.sequencers[0] == self.me.name
        }

    def repair(self) -> None:
        if self.serves(len(self.terms)):
            for primary in self._primaries.values():
                primary.replicate()
        elif self._is_member:
            # The controller that sealed this term may have died before it could install the next.
            for log, plan in enumerate(self.terms[-1].logs):
                for controller in (
                    named(self.members, "controller") if self.me.name in plan.sequencers else ()
                ):
                    self._on_seal(controller, Seal(len(self.terms), log))
        self.journal.retry()
        self._reclaim(self.journal)

    def _primary(self, term: int, log: int) -> Primary | None:
        return self._primaries.get(log) if self.serves(term) else None

    def _on_progress(self, sender: str, progress: Progress) -> None:
        if primary := self._primary(progress.term, progress.log):
            primary.on_progress(sender, progress)

    def _on_accepted(self, sender: str, accepted: Accepted) -> None:
        if primary := self._primary(accepted.term, accepted.log):
            primary.on_accepted(sender, accepted.number)

    def _on_ask(self, sender: str, ask: AskCut) -> None:
        if (primary := self._primary(ask.term, ask.log)) and primary.committed.number > ask.known:
            self.host.send(sender, primary.committed)

    def _on_propose(self, sender: str, propose: Propose) -> None:
        cut = propose.cut
        if not self.serves(cut.term):
            return
        last = self._accepted.get(cut.log)
        if last is None or (cut.term, cut.number) > (last.term, last.number):
            self._accepted[cut.log] = cut
            self.journal.append(_encode(cut))
        self.journal.when_durable(partial(self.host.send, sender, Accepted(cut.term, cut.log, cut.number)))

    def _on_seal(self, sender: str, seal: Seal) -> None:
        self.sealed_term = max(self.sealed_term, seal.term)
        last = self._accepted.get(seal.log)
        if last is None or last.term != seal.term:
            last = empty_cut(self.terms[seal.term - 1], seal.log)
        self.host.send(sender, Sealed(seal.term, last))

    def _reclaim(self, journal: Journal) -> None:
        if journal.oldest < journal.segment and not self._dropping:
            self._dropping = True
            for cut in self._accepted.values():
                journal.append(_encode(cut))
            journal.drop_oldest(self._on_dropped)

    def _on_dropped(self) -> None:
        self._dropping = False
