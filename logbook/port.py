"""What a handler's side of the log needs of the world."""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from tailtwin.logbook.database import Database
from tailtwin.logbook.messages import Answer, Request
from tailtwin.logbook.view import View
from tailtwin.model.logbook import Logbook

T = TypeVar("T")


class Port(Protocol):
    """A worker's way to its node's engine."""

    settings: Logbook
    view: View
    queue_shards: dict[str, int]  # what this process has learnt of the queues

    @property
    def wall_ns(self) -> int:
        """A clock that goes on through restarts."""

    def unique(self) -> str:
        """A name that nobody else ever gets."""

    def ask(self, request: Request) -> Awaitable[Answer]:
        """The request is under way whether or not it is awaited yet."""

    def share_aux(self) -> None:
        """Move `view.unsent_aux` to the cache, soon."""

    def after_direct_read(self) -> Awaitable[object] | None:
        """Such a read waits for nothing, so a loop of them must be made to let others run."""

    def sleep(self, time_ns: int) -> Awaitable[object]: ...

    def use_database(self, action: Callable[[Database], T]) -> Awaitable[T]: ...
