# cython: boundscheck=True, wraparound=True
"""An engine's appends: from a worker's request, through its shards, to a sequence number."""

from collections.abc import Callable, Sequence
from functools import partial

import cython
import msgspec

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.host import Host
from tailtwin.logbook.messages import ENTRY, Answer, Append, Cut, Entry, Failed, Store
from tailtwin.logbook.terms import Member, Term
from tailtwin.model.units import format_ns

BATCH_BYTES = cython.declare(cython.longlong, 2**20)
FULL_BATCH = cython.declare(cython.longlong, 32)  # records: about what the engine gets through in a sync
MAX_UNORDERED_BYTES = cython.declare(cython.longlong, 512 * 2**20)
_OVERHEAD_BYTES = cython.declare(cython.longlong, 256)

_encode = msgspec.msgpack.Encoder().encode

Reply = Callable[[Answer], object]


class _Call:
    """An append that is not ordered yet. It has no `reply` once its caller has been failed."""

    reply: Reply | None

    def __init__(self, entry: Entry, reply: Reply, called_ns: int) -> None:
        self.entry, self.reply, self.called_ns = entry, reply, called_ns
        self.size_bytes = _OVERHEAD_BYTES + len(entry.data)


class _Lane:
    """The engine's shard of one log. The calls are those from id `ordered` on."""

    def __init__(self, log: int, holders: tuple[str, ...], is_embedded: bool = False) -> None:
        self.log, self.holders, self.is_embedded = log, holders, is_embedded
        self.calls: list[_Call] = []
        self.ordered = self.sent = 0
        self.overdue = 0  # ids below this had been sent by the last repair

    def end(self) -> int:
        return self.ordered + len(self.calls)


class Appender:
    """`on_ordered` is told the shard, the first sequence number and the records of each run, before their
    callers are."""

    def __init__(
        self,
        host: Host,
        me: Member,
        cache: Cache,
        timeout_ns: int,
        on_ordered: Callable[[int, int, list[Entry]], object],
    ) -> None:
        self._host, self._me, self._cache = host, me, cache
        self._timeout_ns, self._on_ordered = timeout_ns, on_ordered
        self._shard = 0
        self._term: Term | None = None
        self._lanes = [_Lane(0, ())]  # While the engine is in no term, its appends wait in this one.
        self._troubles: dict[str, str] = {}
        self._unordered_bytes = 0
        self._is_flushing = False

    def append(self, request: Append, reply: Reply) -> None:
        if self._troubles:
            reply(Failed(next(iter(self._troubles.values()))))
        elif self._unordered_bytes > MAX_UNORDERED_BYTES:
            reply(Failed(f"over {MAX_UNORDERED_BYTES >> 20} MB of appends are waiting for the log already"))
        else:
            entry = Entry(request.book, request.tags, request.data, request.trim_before)
            call = _Call(entry, reply, self._host.now_ns)
            self._unordered_bytes += call.size_bytes
            self._enqueue(call)

    @cython.locals(lane=_Lane, call=_Call, count=cython.longlong)
    def on_cut(self, cut: Cut) -> Callable[[], None] | None:
        """Take the ordered records out, and cache them. What it returns tells their callers."""
        if self._term is None:
            return None
        lane = self._lanes[cut.log]
        answers: list[tuple[Reply, int]] = []
        for first_id, count, first_seqnum in cut.runs[self._shard]:
            if first_id == lane.ordered:
                entries = []
                for seqnum, call in enumerate(lane.calls[:count], first_seqnum):
                    self._unordered_bytes -= call.size_bytes
                    self._cache.put(seqnum, ENTRY, _encode(call.entry))
                    entries.append(call.entry)
                    if call.reply is not None:
                        answers.append((call.reply, seqnum))
                lane.ordered += count
                del lane.calls[:count]
                self._on_ordered(self._shard, first_seqnum, entries)
        self._consider(lane)
        return partial(_tell, answers)

    def on_term(self, term: Term) -> None:
        """What the last cut of the old term left out was never ordered, so it is appended afresh."""
        left = [call for lane in self._lanes for call in lane.calls]
        self._troubles.clear()
        if term.has(self._me):
            self._term, self._shard = term, term.engines.index(self._me.name)
            shards = [plan.shards[self._shard] for plan in term.logs]
            self._lanes = [
                _Lane(log, holders, holders == (self._me.name,)) for log, holders in enumerate(shards)
            ]
        else:
            self._term, self._lanes = None, [_Lane(0, ())]
        for call in left:
            self._enqueue(call)

    def on_trouble(self, storage: str, reason: str | None) -> None:
        if reason is None:
            self._troubles.pop(storage, None)
        elif any(storage in lane.holders for lane in self._lanes):
            self._troubles[storage] = reason
            self._give_up(self._host.now_ns, reason)

    @cython.locals(lane=_Lane)
    def repair(self) -> None:
        reason = f"the log did not take the append within {format_ns(self._timeout_ns)}"
        self._give_up(self._host.now_ns - self._timeout_ns, reason)
        for lane in self._lanes:
            if lane.ordered < lane.overdue or self._troubles:
                self._send(lane, lane.ordered, lane.overdue)
            lane.overdue = lane.sent

    @cython.locals(lane=_Lane, call=_Call)
    def _give_up(self, before_ns: int, reason: str) -> None:
        """Fail the callers. Their records stay, as the ids of a shard may have no gaps."""
        answers = []
        for lane in self._lanes:
            for call in lane.calls:
                if call.called_ns <= before_ns and call.reply is not None:
                    answers.append((call.reply, Failed(reason)))
                    call.reply = None
        _tell(answers)

    @cython.locals(lane=_Lane)
    def _enqueue(self, call: _Call) -> None:
        lane = self._lanes[
            self._term.log_of_book(call.entry.book) if len(self._lanes) > 1 and self._term else 0
        ]
        lane.calls.append(call)
        self._consider(lane)

    def _consider(self, lane: _Lane) -> None:
        """An embedded log's disk takes one batch at a time, so a trickle behind that one gains nothing."""
        wanted = FULL_BATCH if lane.is_embedded and lane.sent > lane.ordered else 1
        if lane.end() - lane.sent >= wanted and not self._is_flushing:
            self._is_flushing = True
            self._host.soon(self._flush)

    @cython.locals(lane=_Lane)
    def _flush(self) -> None:
        self._is_flushing = False
        for lane in self._lanes:
            while lane.holders and lane.sent < lane.end():
                lane.sent = self._send(lane, lane.sent, lane.end())

    @cython.locals(call=_Call, size_bytes=cython.longlong)
    def _send(self, lane: _Lane, first_id: int, end_id: int) -> int:
        """Send one batch, and return the id after its last."""
        entries, size_bytes = [], 0
        for place in range(first_id - lane.ordered, end_id - lane.ordered):
            call = lane.calls[place]
            entries.append(call.entry)
            size_bytes += call.size_bytes
            if size_bytes > BATCH_BYTES:
                break
        if self._term is not None:
            store = Store(self._term.number, lane.log, self._shard, first_id, entries, lane.ordered)
            for holder in lane.holders:
                self._host.send(holder, store)
        return first_id + len(entries)


def _tell(answers: Sequence[tuple[Reply, Answer]]) -> None:
    for reply, answer in answers:
        reply(answer)
