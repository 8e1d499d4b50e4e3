# cython: boundscheck=True, wraparound=True
"""A storage node's records in its journal: where each lies, how they are recovered, and their reclaiming."""

from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from functools import partial
from heapq import nsmallest
from itertools import compress, groupby
from operator import attrgetter

import cython
import msgspec
import numpy as np
from cython.cimports.cpython.array import extend_buffer

from tailtwin.logbook.floors import FloorTable
from tailtwin.logbook.journal import FRAME_BYTES, Damaged, Journal
from tailtwin.logbook.messages import Entry, Floor, Run, Stream

BLOCKS_WEIGHED_AT_ONCE = 64
_FRAME_BYTES = cython.declare(cython.longlong, FRAME_BYTES)
_FLOOR_BYTES = 64


class _Frame(msgspec.Struct, array_like=True, gc=False):
    pass


class _Stored(_Frame, tag=0):
    stream: Stream
    id: int
    entry: Entry


class _Ordered(_Frame, tag=1):
    stream: Stream
    run: Run


class _Moved(_Frame, tag=2):
    """A record that outlived its file."""

    stream: Stream
    seqnum: int
    entry: Entry


class _Trimmed(_Frame, tag=3):
    floors: list[Floor]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Stored | _Ordered | _Moved | _Trimmed).decode
_decode_record = msgspec.msgpack.Decoder(_Stored | _Moved).decode


class Block:
    """Records of one shard that lie in one file, in order. Columns keep it to 20 bytes a record."""

    def __init__(self, segment: int) -> None:
        self.segment = segment
        self.seqnums, self.offsets, self.sizes, self.books = array("q"), array("I"), array("I"), array("I")
        self.live_bytes = 0
        self.weighed_at = 0  # the version of the floors that `live_bytes` reflects

    def add(self, seqnum: int, offset: int, size_bytes: int, book: int) -> None:
        extend_buffer(self.seqnums, cython.cast(cython.p_char, cython.address(seqnum)), 1)
        extend_buffer(self.offsets, cython.cast(cython.p_char, cython.address(offset)), 1)
        extend_buffer(self.sizes, cython.cast(cython.p_char, cython.address(size_bytes)), 1)
        extend_buffer(self.books, cython.cast(cython.p_char, cython.address(book)), 1)
        self.live_bytes += _FRAME_BYTES + size_bytes


class Shard:
    """One replica of a stream. Its ids below `ordered` have their sequence numbers, and the rest wait."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.ordered = 0
        self.end = 0  # above the last sequence number given
        self.waiting: deque[tuple[int, int, int, Entry]] = deque()  # file, offset, size, entry
        self.blocks: list[Block] = []

    @property
    def received(self) -> int:
        return self.ordered + len(self.waiting)


class Archive:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.shards: dict[Stream, Shard] = {}
        self.floors = FloorTable()
        self._book_numbers: dict[str, int] = {}
        self._floor_seqnums = array("q")  # by a book's number
        self._floor_segments = array("I")  # likewise: the last file that has its floor, or 0
        self._dropping = False
        self._recover()

    def shard(self, stream: Stream) -> Shard:
        if stream not in self.shards:
            self.shards[stream] = Shard(stream)
        return self.shards[stream]

    def store(self, shard: Shard, entries: list[Entry]) -> None:
        for number, entry in enumerate(entries, shard.received):
            content = _encode(_Stored(shard.stream, number, entry))
            shard.waiting.append((self.journal.segment, self.journal.append(content), len(content), entry))

    def order(self, shard: Shard, run: Run) -> list[Entry]:
        """Give the first waiting records their sequence numbers, and return them."""
        self.journal.append(_encode(_Ordered(shard.stream, run)))
        return self._order(shard, run)

    def trim(self, floors: list[Floor]) -> None:
        if news := [floor for floor in floors if self._lift(floor)]:
            self._write_floors(news)

    def read_from(self, shard: Shard, seqnum: int) -> Iterator[tuple[int, Entry]]:
        """The records that are kept, from `seqnum` on. Raises `Damaged`."""
        first = max(0, bisect_right(shard.blocks, seqnum, key=lambda block: block.seqnums[0]) - 1)
        for number in range(first, len(shard.blocks)):
            block = shard.blocks[number]
            for row in range(bisect_left(block.seqnums, seqnum), len(block.seqnums)):
                yield block.seqnums[row], self._read(block, row)

    def reclaim(self) -> None:
        """If over half of the journal is dead, move what lives out of its oldest file, and drop that."""
        if self._dropping or self.journal.trouble:
            return
        journal = self.journal
        total_bytes = sum(journal.sizes.values())
        if total_bytes < journal.segment_bytes // 4:
            return
        blocks = [block for shard in self.shards.values() for block in shard.blocks]
        stale = [block for block in blocks if block.weighed_at != self.floors.version]
        for block in nsmallest(BLOCKS_WEIGHED_AT_ONCE, stale, attrgetter("weighed_at")):
            sizes = np.array(block.sizes)[self._live_rows(block)]
            block.live_bytes, block.weighed_at = (
                int(sizes.sum()) + FRAME_BYTES * len(sizes),
                self.floors.version,
            )
        live_bytes = sum(block.live_bytes for block in blocks)
        live_bytes += _FLOOR_BYTES * (len(self.floors) + len(self.shards))
        is_awaited = any(
            shard.waiting[0][0] == journal.oldest for shard in self.shards.values() if shard.waiting
        )
        if total_bytes - live_bytes > max(live_bytes, journal.segment_bytes // 4):
            if journal.oldest == journal.segment:
                journal.rotate()
            if not is_awaited:
                self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._dropping = True
        oldest, before_bytes = self.journal.oldest, sum(self.journal.sizes.values())
        try:
            for shard in self.shards.values():
                blocks = [
                    self._moved(shard, block) if block.segment == oldest else block for block in shard.blocks
                ]
                shard.blocks = [block for block in blocks if block.seqnums]
                self.journal.append(_encode(_Ordered(shard.stream, (shard.ordered, 0, shard.end))))
        except Damaged:
            return  # Nothing more is reclaimed, and whoever reads that record is told why.
        is_there = np.array(self._floor_segments) == oldest
        self._write_floors(list(map(self.floors.of, compress(self._book_numbers, is_there.tolist()))))
        moved_bytes = sum(self.journal.sizes.values()) - before_bytes
        self.journal.drop_oldest(partial(self._on_dropped, 2 * moved_bytes < self.journal.sizes[oldest]))

    def _on_dropped(self, was_cheap: bool) -> None:
        """Files that are mostly dead go one after another, so that reclaiming keeps up with appends."""
        self._dropping = False
        if was_cheap:
            self.reclaim()

    def _moved(self, shard: Shard, block: Block) -> Block:
        moved = Block(self.journal.segment)
        for row in self._live_rows(block).tolist():
            content = _encode(_Moved(shard.stream, block.seqnums[row], self._read(block, row)))
            moved.add(block.seqnums[row], self.journal.append(content), len(content), block.books[row])
        return moved

    def _live_rows(self, block: Block) -> np.ndarray:
        floors = np.frombuffer(self._floor_seqnums, np.int64)[np.array(block.books)]
        return np.flatnonzero(np.array(block.seqnums) >= floors)

    def _read(self, block: Block, row: int) -> Entry:
        return _decode_record(self.journal.read(block.segment, block.offsets[row], block.sizes[row])).entry

    def _number_of(self, book: str) -> int:
        number = self._book_numbers.get(book)
        if number is None:
            number = self._book_numbers[book] = len(self._floor_seqnums)
            self._floor_seqnums.append(0)
            self._floor_segments.append(0)
        return number

    def _lift(self, floor: Floor) -> bool:
        if is_news := self.floors.lift(floor):
            self._floor_seqnums[self._number_of(floor.book)] = floor.seqnum
        return is_news

    def _write_floors(self, floors: list[Floor]) -> None:
        self.journal.append(_encode(_Trimmed(floors)))
        for floor in floors:
            self._floor_segments[self._book_numbers[floor.book]] = self.journal.segment

    @cython.locals(
        block=Block,
        seqnum=cython.longlong,
        first_id=cython.longlong,
        count=cython.longlong,
        first_seqnum=cython.longlong,
        step=cython.longlong,
    )
    def _order(self, shard: Shard, run: Run) -> list[Entry]:
        first_id, count, first_seqnum = run
        entries: list[Entry] = []
        # After a recovery, the first of them may have been in a file that is gone.
        seqnum = first_seqnum + shard.ordered - first_id
        block = shard.blocks[-1] if shard.blocks else None
        for step in range(min(first_seqnum + count - seqnum, len(shard.waiting))):
            segment, offset, size_bytes, entry = shard.waiting.popleft()
            if block is None or block.segment != segment:
                shard.blocks.append(block := Block(segment))
            block.add(seqnum + step, offset, size_bytes, self._number_of(entry.book))
            entries.append(entry)
        shard.ordered = max(shard.ordered, first_id + count)
        shard.end = max(shard.end, first_seqnum + count)
        return entries

    def _recover(self) -> None:
        moved: dict[Stream, dict[int, tuple[int, int, int, int]]] = {}
        for segment, offset, content in self.journal.recover():
            frame = _decode(content)
            if type(frame) is _Stored:
                shard = self.shard(frame.stream)
                shard.ordered = frame.id - len(shard.waiting)
                shard.waiting.append((segment, offset, len(content), frame.entry))
            elif type(frame) is _Ordered:
                self._order(self.shard(frame.stream), frame.run)
            elif type(frame) is _Moved:
                place = segment, offset, len(content), self._number_of(frame.entry.book)
                moved.setdefault(frame.stream, {})[frame.seqnum] = place
            else:
                for floor in frame.floors:
                    self._lift(floor)
                    self._floor_segments[self._book_numbers[floor.book]] = segment
        for stream in sorted(moved.keys() | self.shards.keys()):
            self._merge(self.shard(stream), moved.get(stream, {}))

    def _merge(self, shard: Shard, moved: dict[int, tuple[int, int, int, int]]) -> None:
        """Put moved records among the others. If a crash cut a move short, its originals stand."""
        blocks = [block for block in shard.blocks if block.segment in self.journal.sizes]
        starts = [block.seqnums[0] for block in blocks]
        places = sorted(item for item in moved.items() if item[1][0] in self.journal.sizes)
        for (after, segment), group in groupby(
            places, lambda item: (bisect_right(starts, item[0]), item[1][0])
        ):
            block = Block(segment)
            for seqnum, (_, offset, size_bytes, book) in group:
                if not after or seqnum > blocks[after - 1].seqnums[-1]:
                    block.add(seqnum, offset, size_bytes, book)
            if block.seqnums:
                blocks.append(block)
        shard.blocks = sorted(blocks, key=lambda block: block.seqnums[0])
