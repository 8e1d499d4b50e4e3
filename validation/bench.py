"""Runs a study's simulations on every core, in processes that last from one batch to the next."""

import signal
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self, TypeVar

import loky

from tailtwin.model.errors import InputError
from tailtwin.model.reading import Settings, Source
from tailtwin.model.result import Result
from tailtwin.sim.simulation import simulate

T = TypeVar("T")


class Bench:
    """Results do not depend on `jobs`. With one, no process is started. `on_work` is told the CPU seconds."""

    def __init__(self, jobs: int | None = None, on_work: Callable[[float], object] | None = None) -> None:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {jobs}")
        self.cpu_seconds = 0.0
        self._on_work = on_work
        self._pool = None
        if (jobs := jobs or loky.cpu_count()) > 1:
            self._pool = loky.ProcessPoolExecutor(
                jobs,
                initializer=signal.signal,  # An interrupt is the parent's to handle.
                initargs=(signal.SIGINT, signal.SIG_IGN),
                env={"OMP_NUM_THREADS": "1"},
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def map(self, function: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> list[T]:
        """`function(*arguments)` for each of `calls`, in order."""
        answers = []
        for answer, cpu_seconds in (self._pool.map if self._pool else map)(partial(_timed, function), calls):
            answers.append(answer)
            self.cpu_seconds += cpu_seconds
            if self._on_work:
                self._on_work(self.cpu_seconds)
        return answers

    def simulate(self, runs: Iterable[tuple[Source, Settings]]) -> list[Result]:
        return self.map(simulate, runs)


def _timed(function: Callable[..., T], arguments: tuple[Any, ...]) -> tuple[T, float]:
    started = time.process_time()
    return function(*arguments), time.process_time() - started
