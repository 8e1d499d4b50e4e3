"""Runs a study's simulations on every core, in processes that last from one batch to the next."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any, Self, TypeVar

import loky

from tailtwin.explore.executors import local_processes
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
        self._cleanup = ExitStack()
        jobs = jobs or loky.cpu_count()
        self._pool = local_processes(jobs, self._cleanup) if jobs > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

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
