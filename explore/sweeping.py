"""Runs many cells on any executor, keeps each result as it comes, and lets no cell's failure stop another."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any, NamedTuple, Self, TypedDict

import loky
import msgspec

from tailtwin.explore.cells import Cell, Parcel, RunFailed, run_parcel
from tailtwin.explore.executors import InProcess, dask_cluster, local_processes
from tailtwin.explore.fingerprints import fingerprint
from tailtwin.explore.shipping import FilesNeeded, Manifest, Packer, outline
from tailtwin.explore.store import Store
from tailtwin.model.errors import InputError, PolicyError
from tailtwin.model.result import Result, version
from tailtwin.policies.choosing import scenario_as_written

MOST_SENT_AHEAD = 4096  # to an executor whose size we cannot know

Progress = Callable[[float], object]
Outcome = Result | InputError | PolicyError


class Where(TypedDict, total=False):
    """The keywords of `Sweeper`, which every function that makes many runs takes too."""

    jobs: int | None
    executor: Executor | None
    scheduler: str | None
    store: str | os.PathLike[str] | bool


class _Shared(NamedTuple):
    """What the replications of one scenario have in common."""

    fingerprint: str | None
    manifest: Manifest
    written: dict[str, Any]


class _Errand(NamedTuple):
    position: int
    cell: Cell
    shared: _Shared
    with_files: bool = False
    alone: bool = False  # It was in a process that died, so it is tried with no other beside it.

    @property
    def key(self) -> str | None:
        return self.shared.fingerprint and f"{self.shared.fingerprint}-{self.cell.seed}"


class Sweeper:
    """Runs on `executor`, or on the Dask cluster of `scheduler`, or else on `jobs` cores (by default, all).

    The results are the same on all of them. `store` is the folder that keeps finished runs; `True` is the
    user's cache, and `False` keeps and reuses none.
    """

    def __init__(
        self,
        jobs: int | None = None,
        executor: Executor | None = None,
        scheduler: str | None = None,
        store: str | os.PathLike[str] | bool = True,
    ) -> None:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {jobs}")
        if sum(choice is not None for choice in (jobs, executor, scheduler)) > 1:
            raise InputError("jobs, executor and scheduler each say where to run; give only one")
        self.runs = self.reused = self._processes = 0
        self._jobs = jobs or loky.cpu_count()
        self._executor, self._scheduler = executor, scheduler
        self._is_local = executor is None and scheduler is None
        self._store = None if store is False else Store(None if store is True else store)
        self._packer = Packer()
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        if self._store:
            self._store.trim()

    def run(self, cells: Sequence[Cell], progress: Progress | None = None) -> list[Outcome]:
        """Each cell's result, or the error that it ended in."""
        outcomes: dict[int, Outcome] = {}

        def keep(errand: _Errand, outcome: Outcome) -> None:
            if isinstance(outcome, Result):
                # Only this process knows which file a script's own classes came from.
                outcome.scenario = errand.shared.written | {"seed": outcome.seed}
                outcome.capacity_rps = errand.cell.capacity_rps
            outcomes[errand.position] = outcome
            self.runs += 1
            if progress:
                progress(len(outcomes) / len(cells))

        def unstored() -> Iterator[_Errand]:
            for errand in self._errands(cells):
                if stored := self._store and errand.key and self._store.get(errand.key):
                    self.reused += 1
                    keep(errand, stored)
                else:
                    yield errand

        self._spread(unstored(), len(cells), keep)
        return [outcomes[position] for position in range(len(cells))]

    def results(self, cells: Sequence[Cell], progress: Progress | None = None) -> list[Result]:
        """As `run`, but the first error is raised."""
        outcomes: list[Any] = self.run(cells, progress)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def _errands(self, cells: Sequence[Cell]) -> Iterator[_Errand]:
        known: dict[int, _Shared] = {}
        for cell in cells:  # All at once, before any file can be edited.
            if id(cell.scenario) not in known:
                tables = outline(cell.scenario) | {"seed": 0}
                manifest = self._packer.manifest(tables)
                known[id(cell.scenario)] = _Shared(
                    fingerprint(tables) if self._store and manifest.is_in_place else None,
                    manifest,
                    scenario_as_written(cell.scenario),
                )
        for position, cell in enumerate(cells):
            yield _Errand(position, cell, known[id(cell.scenario)])

    def _spread(
        self, errands: Iterator[_Errand], count: int, keep: Callable[[_Errand, Outcome], None]
    ) -> None:
        again: deque[_Errand] = deque()
        pending: dict[Future[bytes], tuple[_Errand, Executor]] = {}
        done: SimpleQueue[Future[bytes]] = SimpleQueue()
        most = MOST_SENT_AHEAD if not self._is_local else 1 if self._jobs == 1 else 3 * self._jobs
        try:
            while True:
                while len(pending) < most and not (pending and _must_wait(again, pending)):
                    if (errand := again.popleft() if again else next(errands, None)) is None:
                        break
                    executor = self._started(count)
                    future = self._submit(executor, errand)
                    pending[future] = errand, executor
                    future.add_done_callback(done.put)
                if not pending:
                    return
                future = done.get()
                errand, executor = pending.pop(future)
                outcome = self._collect(future, errand, executor)
                if isinstance(outcome, _Errand):
                    again.append(outcome)
                else:
                    keep(errand, outcome)
        finally:
            for future in pending if not self._is_local else ():
                future.cancel()

    def _started(self, count: int) -> Executor:
        """For a batch of `count` runs."""
        wanted = min(self._jobs, count)
        if self._is_local and (self._executor is None or self._processes < wanted):
            self._cleanup.close()
            self._executor = local_processes(wanted, self._cleanup) if wanted > 1 else InProcess()
            self._processes = wanted
        self._executor = self._executor or dask_cluster(str(self._scheduler), self._cleanup)
        return self._executor

    def _submit(self, executor: Executor, errand: _Errand) -> Future[bytes]:
        manifest = errand.shared.manifest
        contents = self._packer.contents(manifest) if errand.with_files else None
        try:
            return executor.submit(run_parcel, Parcel(errand.cell, manifest, version()), contents)
        except Exception as error:
            future: Future[bytes] = Future()
            future.set_exception(error)
            return future

    def _collect(self, future: Future[bytes], errand: _Errand, executor: Executor) -> Outcome | _Errand:
        """How the errand ended, or else how to try it again."""
        try:
            encoded = future.result()
        except FilesNeeded:
            return errand._replace(with_files=True)
        except (InputError, PolicyError) as error:
            return type(error)(
                str(error)
            )  # The other process's frames are ours, and say nothing to the user.
        except (Exception, CancelledError) as error:
            if not (self._is_local and isinstance(error, BrokenExecutor)):
                return RunFailed(f"{type(error).__name__}: {error.__cause__ or error}")
            if executor is self._executor:
                self._executor = None
            if errand.alone:
                return RunFailed("the process that ran it died: it crashed, or was killed for its memory")
            return errand._replace(alone=True)
        if self._store and errand.key:
            self._store.put(errand.key, encoded)
        return msgspec.json.decode(encoded, type=Result)


def _must_wait(again: deque[_Errand], pending: dict[Future[bytes], tuple[_Errand, Executor]]) -> bool:
    latest, _ = next(reversed(pending.values()))
    return latest.alone or bool(again and again[0].alone)
