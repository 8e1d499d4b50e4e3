"""Runs many simulations at once, each in a process of its own."""

import signal
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import NamedTuple

import loky
from msgspec.structs import replace

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, PolicyError
from tailtwin.model.result import Result
from tailtwin.model.scenario import Scenario
from tailtwin.policies.choosing import scenario_as_written
from tailtwin.sim.environment import Environment
from tailtwin.sim.run import Run


class Cell(NamedTuple):
    """One run. Its scenario's rates are numbers."""

    scenario: Scenario
    replication: int
    capacity_rps: float | None

    @property
    def seeded(self) -> Scenario:
        return replace(self.scenario, seed=(self.scenario.seed + self.replication) % 2**63)

    def simulate(self) -> Result:
        return Run(Deployment(self.seeded), Environment(), self.capacity_rps).run()


def run_cells(
    cells: Sequence[Cell], jobs: int | None = None, progress: Callable[[float], object] | None = None
) -> list[Result]:
    """The results are the same for any number of `jobs`. With one, no process is started."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}")
    jobs = min(jobs or loky.cpu_count(), len(cells))
    results: dict[int, Result] = {}

    def keep(index: int, result: Result) -> None:
        # Only this process knows which file a script's own classes came from.
        result.scenario = scenario_as_written(cells[index].seeded)
        results[index] = result
        if progress:
            progress(len(results) / len(cells))

    if jobs == 1:
        for index, cell in enumerate(cells):
            keep(index, cell.simulate())
    else:
        _spread(cells, jobs, keep)
    return [results[index] for index in range(len(cells))]


def _spread(cells: Sequence[Cell], jobs: int, keep: Callable[[int, Result], None]) -> None:
    # loky sends classes from a script or a notebook by value, and needs no `__main__` guard.
    pool = loky.ProcessPoolExecutor(
        jobs, initializer=_leave_interrupts_to_parent, env={"OMP_NUM_THREADS": "1"}
    )
    unsent = enumerate(cells)
    pending: dict[Future[Result], int] = {}
    try:
        while True:
            for index, cell in islice(unsent, 2 * jobs - len(pending)):
                pending[pool.submit(cell.simulate)] = index
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                keep(pending.pop(future), future.result())
    except (InputError, PolicyError) as error:
        raise error from None  # The other process's frames are ours, and say nothing to the user.
    finally:
        pool.shutdown(kill_workers=True)


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
