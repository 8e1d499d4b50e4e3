"""How far each LogBook is trimmed, kept so that others can be told only what is new to them."""

from itertools import takewhile

from tailtwin.logbook.messages import Floor


class FloorTable:
    def __init__(self) -> None:
        self.version = 0
        self._floors: dict[str, tuple[int, Floor]] = {}  # in the order of their versions

    def __len__(self) -> int:
        return len(self._floors)

    def of(self, book: str) -> Floor:
        known = self._floors.get(book)
        return known[1] if known else Floor(book, 0, 0)

    def lift(self, floor: Floor) -> bool:
        """Return whether it was news."""
        if floor.seqnum <= self.of(floor.book).seqnum:
            return False
        self.version += 1
        self._floors.pop(floor.book, None)
        self._floors[floor.book] = self.version, floor
        return True

    def since(self, version: int) -> list[Floor]:
        newer = takewhile(lambda known: known[0] > version, reversed(self._floors.values()))
        return [floor for _, floor in newer]
