"""Where a sweep's runs go: this process, one process for each core, or a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from typing import Any

import loky

from tailtwin.model.errors import InputError

CONNECT_TIMEOUT_S = 10
FEEDER_WAIT_S = 0.2  # It may be stuck writing to a worker that was killed.
PARENT_CHECK_S = 0.2


class InProcess(Executor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*arguments, **named))
        except Exception as error:
            future.set_exception(error)
        return future


def local_processes(jobs: int, cleanup: ExitStack) -> Executor:
    # Unlike the standard library's pool, loky's needs no `__main__` guard in the user's script.
    pool = loky.ProcessPoolExecutor(
        jobs, initializer=_follow_parent, initargs=(os.getpid(),), env={"OMP_NUM_THREADS": "1"}
    )
    cleanup.callback(_end, pool)
    return pool


def _end(pool: loky.ProcessPoolExecutor) -> None:
    """loky leaves a thread to free its semaphores, and warns of a leak if Python exits meanwhile."""
    queue = pool._call_queue
    pool.shutdown(kill_workers=True)
    if queue._thread is not None:
        queue._thread.join(FEEDER_WAIT_S)


def dask_cluster(address: str, cleanup: ExitStack) -> Executor:
    """Dask runs again whatever a worker had in hand when it was lost."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'tailtwin[dask]'") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r}: {error}") from None
    cleanup.callback(client.close)
    try:
        client.wait_for_workers(1, timeout=6 * CONNECT_TIMEOUT_S)
    except TimeoutError:
        raise InputError(f"the Dask scheduler at {address!r} has no workers") from None
    return client.get_executor(pure=False)


def _follow_parent(parent: int) -> None:
    """An interrupt is the parent's to handle, and a worker does not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_CHECK_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
