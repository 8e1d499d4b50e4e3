"""What a handler may ask of the world, whichever world it runs in."""

from collections.abc import Awaitable
from typing import Any, Protocol


class CallFailed(Exception):
    """A call's last attempt failed, timed out or was shed."""

    def __init__(self, function: str, outcome: str) -> None:
        super().__init__(function, outcome)
        self.function = function
        self.outcome = outcome

    def __str__(self) -> str:
        return f"the call of {self.function} ended as {self.outcome!r}"


class Context(Protocol):
    """The `ctx` of `async def handler(ctx, payload: bytes) -> bytes`."""

    @property
    def function(self) -> str:
        """The name of the function that is being run."""

    @property
    def request(self) -> int:
        """The number of the request that this call serves."""

    @property
    def now_ns(self) -> int:
        """The time since the run began."""

    # With a `[logbook]` table; see docs/logbook.md and docs/libraries.md.
    log: Any
    flow: Any
    store: Any

    def queue(self, name: str, shards: int | None = None) -> Any: ...

    def random(self) -> float:
        """A number in [0, 1) that depends only on the seed, this call and the draws before it."""

    def work(self, time: str | float) -> Awaitable[None]:
        """Use a core for a time such as `"20us"` or `"exp(20us)"`."""

    def wait(self, time: str | float) -> Awaitable[None]:
        """Wait off the core."""

    def call(
        self, function: str, payload: bytes = b"", *, detach: bool = False, gateway: bool = False
    ) -> Awaitable[bytes]:
        """Call a function and return its output, or raise `CallFailed`."""

    def db_get(self, key: str | bytes) -> Awaitable[tuple[Any, int]]:
        """A value from the service's own store, and its version. A missing key gives `None` and 0."""

    def db_set(self, key: str | bytes, value: Any, version: int) -> Awaitable[bool]:
        """Store a value and return true, unless the key has been written since `version` was read."""

    def gather(self, *branches: Awaitable[Any]) -> Awaitable[list[Any]]:
        """Run calls, waits or coroutines at once. When all have ended, return their results or raise."""
