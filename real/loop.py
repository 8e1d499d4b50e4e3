"""The asyncio loop of a worker. The worker does the loop's waiting, and serves its calls meanwhile."""

import asyncio
import selectors
from collections.abc import Callable
from typing import Any


class WorkerLoop(asyncio.SelectorEventLoop):
    def __init__(self, serve: Callable[[float | None], None], interrupt: Callable[[], None]) -> None:
        """`serve` returns after a timeout, once `epoll_fd` is ready, or when `interrupt` has been called."""
        self._interrupt = interrupt
        selector = _Selector(serve)
        self.epoll_fd = selector.fileno()
        super().__init__(selector)

    def call_soon(self, *arguments: Any, **named: Any) -> asyncio.Handle:  # type: ignore[override]
        self._interrupt()
        return super().call_soon(*arguments, **named)

    def call_at(self, *arguments: Any, **named: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        self._interrupt()
        return super().call_at(*arguments, **named)


class _Selector(selectors.EpollSelector):
    def __init__(self, serve: Callable[[float | None], None]) -> None:
        super().__init__()
        self._serve = serve
        self._was_ready = False

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        # A descriptor that is left ready, such as one with more to read, makes no new edge to wake `serve`.
        self._serve(0 if self._was_ready else timeout)
        ready = super().select(0)
        self._was_ready = bool(ready)
        return ready


class Carrier(asyncio.Task[None]):
    """What `asyncio.current_task()` is to a handler, for timeouts, task groups and libraries that ask.

    Making a task for each call would cost more than the rest of the call. So the worker steps a handler
    itself, and lends it a task that only ever sleeps and that passes its cancellations on.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._dismissed = loop.create_future()
        super().__init__(self._sleep(), loop=loop)
        self.on_cancel: Callable[[Any], object] | None = None
        self._cancellations = 0

    async def _sleep(self) -> None:
        await self._dismissed

    def dismiss(self) -> None:
        self.on_cancel = None
        self._dismissed.set_result(None)

    def cancel(self, msg: Any = None) -> bool:
        if self.on_cancel is None:
            return False
        self._cancellations += 1
        self.on_cancel(msg)
        return True

    def cancelling(self) -> int:
        return self._cancellations

    def uncancel(self) -> int:
        self._cancellations = max(0, self._cancellations - 1)
        return self._cancellations
