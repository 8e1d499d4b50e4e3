"""Clients that append, read and trim under faults, and the check of all that they saw."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from tailtwin.logbook.book import LogBook, Record
from tailtwin.logbook.errors import LogError
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shelf import Cursor
from tailtwin.model.units import MS
from tailtwin.validation.log_stage import Stage, require

TAGS = (1, "two")


class _Reading(NamedTuple):
    tag: int | str | None
    bound: int
    forward: bool
    known: int  # the last record that the reader had appended or read before
    trimmed: int  # as far as anybody had asked for, by the time of the answer
    found: int | None


@dataclass
class _Book:
    name: str
    records: dict[int, tuple[bytes, tuple[int | str, ...]]] = field(
        default_factory=dict
    )  # acknowledged or read
    readings: list[_Reading] = field(default_factory=list)
    trimmed: int = 0
    last_acknowledged: int = 0

    def note(self, seqnum: int, data: bytes, tags: tuple[int | str, ...]) -> None:
        first = self.records.setdefault(seqnum, (data, tags))
        require(first == (data, tags), f"{self.name}: two records have the sequence number {seqnum}")


class History:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._random = stage, stage.random
        self._books = [_Book(name) for name in ("alpha", "beta", "gamma")]
        self._numbers = count()

    def check(self, duration_ns: int) -> int:
        """Return how many records were checked."""
        stage = self._stage
        stage.run(*(self._client(self._books[number % 3], duration_ns) for number in range(6)))
        stage.faults.end()
        if self._random.random() < 0.5:
            stage.faults.black_out()()
        for book in self._books:
            (last,) = stage.run(self._last_word(book))
            for records in stage.run(
                *(self._read_all(book, engine, last) for engine in range(len(stage.desks)))
            ):
                for record in records:
                    book.note(record.seqnum, record.data, record.tags)
                lost = {seqnum for seqnum in book.records if book.trimmed <= seqnum <= last}
                lost -= {record.seqnum for record in records}
                require(
                    not lost,
                    f"{book.name}: record {min(lost, default=0)} was acknowledged or read, and is lost",
                )
            require(
                len(set(book.records.values())) == len(book.records), f"{book.name}: an append is there twice"
            )
            self._check_readings(book)
        return sum(len(book.records) for book in self._books)

    async def _client(self, book: _Book, until_ns: int) -> None:
        """It moves between engines with its position, as a chain of calls would."""
        stage, random, cursor = self._stage, self._random, Cursor()
        known = own_floor = 0
        log = LogBook(stage.port(), book.name, cursor)
        while stage.env.now < until_ns:
            if random.random() < 0.4:
                log = LogBook(stage.port(), book.name, cursor)
            luck, somewhere = random.random(), random.choice([0, *list(book.records)[-30:]])
            with suppress(LogError):
                if luck < 0.4:
                    known = max(known, await self._append(book, log))
                elif luck < 0.41:
                    book.trimmed = max(book.trimmed, somewhere)
                    await log.trim(somewhere)
                    own_floor = max(own_floor, somewhere)
                else:
                    tag, forward = random.choice([None, *TAGS]), random.random() < 0.4
                    bound = somewhere if forward or luck < 0.6 else END
                    record = await (log.read_next if forward else log.read_prev)(bound, tag)
                    book.readings.append(
                        _Reading(tag, bound, forward, known, book.trimmed, record.seqnum if record else None)
                    )
                    if record:
                        require(record.seqnum >= own_floor, f"{book.name}: a trimmed record came back")
                        book.note(record.seqnum, record.data, record.tags)
                        known = max(known, record.seqnum)
            if random.random() < 0.5:
                await stage.sleep(random.expovariate(1 / (2 * MS)))

    async def _append(self, book: _Book, log: LogBook) -> int:
        data = b"%d" % next(self._numbers) + bytes(self._random.randrange(200))
        tags = tuple(tag for tag in TAGS if self._random.random() < 0.4)
        before = book.last_acknowledged
        seqnum = await log.append(data, tags)
        require(
            seqnum > before,
            f"{book.name}: {seqnum} is ordered before {before}, which had ended when it began",
        )
        book.note(seqnum, data, tags)
        book.last_acknowledged = max(book.last_acknowledged, seqnum)
        return seqnum

    async def _last_word(self, book: _Book) -> int:
        while True:
            with suppress(LogError):
                return await self._append(book, LogBook(self._stage.port(), book.name, Cursor()))
            await self._stage.sleep(MS)

    async def _read_all(self, book: _Book, engine: int, last: int) -> list[Record]:
        log, records = LogBook(self._stage.port(engine), book.name, Cursor(last + 1)), list[Record]()
        while not records or records[-1].seqnum < last:
            with suppress(LogError):
                record = await log.read_next(records[-1].seqnum + 1 if records else 0)
                require(record, f"{book.name}: record {last} was acknowledged, and is lost")
                records += filter(None, [record])
        return records

    def _check_readings(self, book: _Book) -> None:
        """Each must fit some prefix of the one order, no shorter than what its reader had seen."""
        rows = {
            tag: sorted(seqnum for seqnum, (_, tags) in book.records.items() if tag is None or tag in tags)
            for tag in (None, *TAGS)
        }
        for tag, bound, forward, known, trimmed, found in book.readings:
            row, seen = rows[tag], max(known, found or 0)
            if found is not None:
                require(
                    found in row and (found >= bound if forward else found <= bound), f"{found} is no answer"
                )
            if forward:
                low, high = bound, seen if found is None else found - 1
            else:
                low, high = (found or 0) + 1, min(bound, seen)
            passed = row[bisect_left(row, max(low, trimmed)) : bisect_left(row, high + 1)]
            require(not passed, f"{book.name}: a reader that had seen {seen} missed {passed[:1]}")
