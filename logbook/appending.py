"""An engine's appends: from a worker's request, through its shards, to a sequence number."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter

from tailtwin.logbook.host import Host
from tailtwin.logbook.messages import Answer, Cut, Entry, Failed, Store
from tailtwin.logbook.terms import Member, Term
from tailtwin.model.units import format_ns

BATCH_BYTES = 2**20
FULL_BATCH = 16  # records
MAX_UNORDERED_BYTES = 512 * 2**20
_OVERHEAD_BYTES = 256
_data_of = attrgetter("data")

Reply = Callable[[Answer], object]


def _nobody(answer: Answer) -> None:
    pass


@dataclass(eq=False)
class _Lane:
    """The engine's shard of one log. The entries are those from id `ordered` on."""

    log: int
    holders: tuple[str, ...]
    entries: list[Entry] = field(default_factory=list)
    callers: list[tuple[Reply, int]] = field(default_factory=list)  # with the time of each call
    ordered: int = 0
    sent: int = 0
    overdue: int = 0  # ids below this had been sent by the last repair


class Appender:
    """`on_ordered` hears of each run of the engine's own records, before their callers do."""

    def __init__(
        self, host: Host, me: Member, timeout_ns: int, on_ordered: Callable[[int, list[Entry]], object]
    ) -> None:
        self.shard: int | None = None
        self._host, self._me, self._timeout_ns, self._on_ordered = host, me, timeout_ns, on_ordered
        self._term: Term | None = None
        self._lanes = [_Lane(0, ())]  # While the engine is in no term, its appends wait in this one.
        self._troubles: dict[str, str] = {}
        self._unordered_bytes = 0
        self._is_flushing = False
        self._alone = (me.name,)

    def append(self, entry: Entry, reply: Reply) -> None:
        if self._troubles:
            reply(Failed(next(iter(self._troubles.values()))))
        elif self._unordered_bytes > MAX_UNORDERED_BYTES:
            reply(Failed(f"over {MAX_UNORDERED_BYTES >> 20} MB of appends are waiting for the log already"))
        else:
            self._unordered_bytes += _OVERHEAD_BYTES + len(entry.data)
            self._enqueue(entry, (reply, self._host.now_ns))

    def on_cut(self, cut: Cut) -> Callable[[], None] | None:
        """Take the ordered records out. What it returns tells their callers."""
        if self.shard is None:
            return None
        lane = self._lanes[cut.log]
        answers: list[tuple[tuple[Reply, int], int]] = []
        for first_id, count, first_seqnum in cut.runs[self.shard]:
            if first_id == lane.ordered:
                lane.ordered += count
                entries, callers = lane.entries[:count], lane.callers[:count]
                del lane.entries[:count], lane.callers[:count]
                self._unordered_bytes -= _OVERHEAD_BYTES * count + sum(map(len, map(_data_of, entries)))
                self._on_ordered(first_seqnum, entries)
                answers += zip(callers, range(first_seqnum, first_seqnum + count), strict=True)
        if lane.sent < lane.ordered + len(lane.entries):
            self._flush_soon()

        def answer() -> None:
            for (reply, _), seqnum in answers:
                reply(seqnum)

        return answer

    def on_term(self, term: Term) -> None:
        """What the last cut of the old term left out was never ordered, so it is appended afresh."""
        left = [pair for lane in self._lanes for pair in zip(lane.entries, lane.callers, strict=True)]
        self._troubles.clear()
        if term.has(self._me):
            self._term, self.shard = term, term.engines.index(self._me.name)
            self._lanes = [_Lane(log, plan.shards[self.shard]) for log, plan in enumerate(term.logs)]
        else:
            self._term, self.shard, self._lanes = None, None, [_Lane(0, ())]
        for entry, caller in left:
            self._enqueue(entry, caller)

    def on_trouble(self, storage: str, reason: str | None) -> None:
        if reason is None:
            self._troubles.pop(storage, None)
        elif any(storage in lane.holders for lane in self._lanes):
            self._troubles[storage] = reason
            self._give_up(self._host.now_ns, reason)

    def repair(self) -> None:
        reason = f"the log did not take the append within {format_ns(self._timeout_ns)}"
        self._give_up(self._host.now_ns - self._timeout_ns, reason)
        for lane in self._lanes:
            if lane.ordered < lane.overdue or self._troubles:
                self._send(lane, lane.ordered, lane.overdue)
            lane.overdue = lane.sent

    def _give_up(self, before_ns: int, reason: str) -> None:
        """Fail the callers. Their records stay, as the ids of a shard may have no gaps."""
        replies = []
        for lane in self._lanes:
            if lane.callers and lane.callers[0][1] <= before_ns:
                replies += [reply for reply, called_ns in lane.callers if called_ns <= before_ns]
                lane.callers = [
                    (_nobody if at_ns <= before_ns else reply, at_ns) for reply, at_ns in lane.callers
                ]
        for reply in replies:
            reply(Failed(reason))

    def _enqueue(self, entry: Entry, caller: tuple[Reply, int]) -> None:
        lane = self._lanes[self._term.log_of_book(entry.book) if len(self._lanes) > 1 and self._term else 0]
        lane.entries.append(entry)
        lane.callers.append(caller)
        # An embedded log's disk takes one batch at a time, so a trickle behind that one gains nothing.
        unsent = lane.ordered + len(lane.entries) - lane.sent
        if unsent >= FULL_BATCH or lane.sent == lane.ordered or lane.holders != self._alone:
            self._flush_soon()

    def _flush_soon(self) -> None:
        if not self._is_flushing:
            self._is_flushing = True
            self._host.soon(self._flush)

    def _flush(self) -> None:
        self._is_flushing = False
        for lane in self._lanes:
            while lane.holders and lane.sent < (end := lane.ordered + len(lane.entries)):
                lane.sent = self._send(lane, lane.sent, end)

    def _send(self, lane: _Lane, first_id: int, end_id: int) -> int:
        """Send one batch, and return the id after its last."""
        entries, size_bytes = [], 0
        for entry in islice(lane.entries, first_id - lane.ordered, max(first_id, end_id) - lane.ordered):
            entries.append(entry)
            size_bytes += _OVERHEAD_BYTES + len(entry.data)
            if size_bytes > BATCH_BYTES:
                break
        if self._term and self.shard is not None:
            store = Store(self._term.number, lane.log, self.shard, first_id, entries, lane.ordered)
            for holder in lane.holders:
                self._host.send(holder, store)
        return first_id + len(entries)
