"""What a live process does on the side: its tasks, and its log."""

import asyncio
import signal
import sys
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any


def log(text: str) -> None:
    print(f"tailtwin: {text}", file=sys.stderr, flush=True)


class Tasks:
    """asyncio itself keeps a task only weakly, and hides its error until it is collected."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, job: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(job)
        self._running.add(task)
        task.add_done_callback(self._forget)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and task.exception():
            traceback.print_exception(task.exception())


async def first_of(*awaitables: Awaitable[Any]) -> None:
    """The rest are cancelled."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    done.pop().result()


async def run_until_signalled(start: Callable[[], Awaitable[Any]], service: Any, *failures: Any) -> None:
    """The first signal has `service` drain; a second cuts that short. `failures` are jobs that may raise."""
    signals = asyncio.Queue[int]()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    try:
        await start()
        await first_of(signals.get(), *[failure() for failure in failures])
        await first_of(signals.get(), service.drain())
    finally:
        await service.stop()
