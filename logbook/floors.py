"""How far each LogBook is trimmed, kept so that others can be told only what is new to them."""

import struct
from itertools import takewhile

from tailtwin.logbook.messages import Floor

# A version, a seqnum and a position. They are packed since a book keeps its floor for good: a replica that
# has been away for any time must still learn it.
_KNOWN = struct.Struct("3q")


class FloorTable:
    def __init__(self) -> None:
        self.version = 0
        self._floors: dict[str, bytes] = {}  # in the order of their versions

    def __len__(self) -> int:
        return len(self._floors)

    def of(self, book: str) -> Floor:
        known = self._floors.get(book)
        return Floor(book, *_KNOWN.unpack(known)[1:]) if known else Floor(book, 0, 0)

    def lift(self, floor: Floor) -> bool:
        """Return whether it was news."""
        if floor.seqnum <= self.of(floor.book).seqnum:
            return False
        self.version += 1
        self._floors.pop(floor.book, None)
        self._floors[floor.book] = _KNOWN.pack(self.version, floor.seqnum, floor.position)
        return True

    def since(self, version: int) -> list[Floor]:
        newer = takewhile(lambda book: _KNOWN.unpack(self._floors[book])[0] > version, reversed(self._floors))
        return list(map(self.of, newer))
