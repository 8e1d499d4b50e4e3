"""What the log's roles need of the world. `sim/` and `real/` each supply it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol


class Host(Protocol):
    """One process. Messages between processes may be lost, delayed, repeated or reordered."""

    @property
    def now_ns(self) -> int: ...

    def send(self, to: str, message: Any) -> None: ...

    def at(self, time_ns: int, callback: Callable[[], object]) -> None: ...

    @property
    def soon(self) -> Callable[[Callable[[], object]], None]:
        """Call back once the messages at hand are dealt with. This is what makes batches."""


class Disk(Protocol):
    """Numbered files. A crash may lose or garble whatever was written since a file's last sync."""

    def segments(self) -> list[int]:
        """In order."""

    def name(self, segment: int) -> str: ...

    def read(self, segment: int, offset: int = 0, size_bytes: int | None = None) -> bytes: ...

    def write(self, segment: int, offset: int, content: bytes) -> None: ...

    def sync(self, segment: int, done: Callable[[OSError | None], object]) -> None: ...

    def truncate(self, segment: int, size_bytes: int) -> None:
        """What is left is durable on return."""

    def remove(self, segment: int) -> None: ...


class Backlog(NamedTuple):
    """What a cut policy is told by the storage node or the sequencer that asks it."""

    records: int  # that wait for this report or cut
    last_ns: int  # when the previous one was sent
    last_records: int  # that the previous one covered


class CutPolicy(Protocol):
    def report_at(self, backlog: Backlog, now_ns: int) -> float: ...

    def cut_at(self, backlog: Backlog, now_ns: int) -> float: ...
