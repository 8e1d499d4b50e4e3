"""Every combination of some settings, replicated, and ranked within each load."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Unpack

from rich.console import RenderableType

from tailtwin.explore.answers import Answer
from tailtwin.explore.cells import Cell
from tailtwin.explore.combinations import Combination, Vary, combine
from tailtwin.explore.display import comparison_view
from tailtwin.explore.intervals import interval
from tailtwin.explore.ranking import Row, ranked
from tailtwin.explore.sweeping import Progress, Sweeper, Where
from tailtwin.model.errors import InputError, PolicyError, inside
from tailtwin.model.reading import Settings, Source, name_of
from tailtwin.model.result import Record, Result
from tailtwin.model.units import split_unit
from tailtwin.policies.choosing import written

if TYPE_CHECKING:
    from tailtwin.explore.drawing import Plot

DEFAULT_REPLICATIONS = 5
FIRST_REPLICATIONS = 10  # Fewer would often stop on an interval that is narrow by luck.
MAX_REPLICATIONS = 1000  # that a precision may ask for
MAX_RUNS = 1_000_000


class Failure(Record):
    """A combination that has no row, and the first of its errors."""

    settings: dict[str, Any]
    seed: int
    error: str


class Comparison(Answer, kw_only=True, tag="compare"):
    """`rows` go load by load, in the order given, with the best of each load first."""

    rows: list[Row]
    failures: list[Failure]
    replications: int  # the most that any row has
    precision: float | None  # that was asked for

    @property
    def best(self) -> Row:
        """The winner of the first load."""
        return self.rows[0]

    def view(self) -> RenderableType:
        return comparison_view(self)

    def plots(self) -> Iterator["Plot"]:
        from tailtwin.explore.sweep_plots import comparison_plots

        return comparison_plots(self)

    def tidy_rows(self) -> list[dict[str, Any]]:
        failed = [failure.settings | {"error": failure.error} for failure in self.failures]
        return [row.tidy() for row in self.rows] + failed


class _Rival:
    def __init__(self, combination: Combination) -> None:
        self.settings = written(combination.settings)
        self.cell = Cell(combination.deployment.scenario, 0, combination.capacity_rps)
        self.results: list[Result] = []
        self.error: InputError | PolicyError | None = None


def compare(
    scenario: Source,
    vary: Vary | None = None,
    set: Settings | None = None,
    *,
    replications: int | None = None,
    precision: float | str | None = None,
    progress: Progress | None = None,
    **where: Unpack[Where],
) -> Comparison:
    """Simulate every combination of the values in `vary`. See `Sweeper` for where.

    Replication r of every combination has the scenario's seed plus r, so all face the same requests. With a
    `precision` such as "2%", they go on until every p99 of a load is known that closely. A combination that
    fails is listed in `failures`; if all do, the first error is raised.
    """
    share = None if precision is None else _share(precision)
    if replications is None:
        replications = FIRST_REPLICATIONS if share else DEFAULT_REPLICATIONS
    if not 1 <= replications <= MAX_RUNS:
        raise InputError(f"replications must be from 1 to {MAX_RUNS:,}, not {replications}")
    with Sweeper(**where) as sweeper:
        combinations = combine(scenario, vary or {}, set or {}, MAX_RUNS // replications)
        loads = [list(map(_Rival, load)) for load in combinations]
        wanted = [replications] * len(loads)
        while _replicate(sweeper, loads, wanted, progress) and share:
            wanted = [_replications_needed(load, share) for load in loads]
    rows: list[Row] = []
    for load in loads:
        sound = [rival for rival in load if rival.error is None]
        rows += ranked([rival.settings for rival in sound], [rival.results for rival in sound])
    failed = [rival for load in loads for rival in load if rival.error]
    if not rows and failed[0].error:
        with inside(name_of(scenario)):
            raise failed[0].error
    comparison = Comparison(
        rows=rows,
        failures=[Failure(rival.settings, rival.cell.seed, str(rival.error)) for rival in failed],
        replications=max(row.replications for row in rows),
        precision=share,
    )
    return comparison.made_by(sweeper)


def _replicate(
    sweeper: Sweeper, loads: list[list[_Rival]], wanted: list[int], progress: Progress | None
) -> bool:
    """Bring each load's rivals up to its count, and return whether any fell short of it."""
    missing = [
        (rival, rival.cell._replace(replication=replication))
        for load, count in zip(loads, wanted, strict=True)
        for rival in load
        for replication in range(len(rival.results), 0 if rival.error else count)
    ]
    outcomes = sweeper.run([cell for _, cell in missing], progress)
    for (rival, cell), outcome in zip(missing, outcomes, strict=True):
        if isinstance(outcome, Result):
            rival.results.append(outcome)
        elif rival.error is None:
            rival.cell, rival.error = cell, outcome
    return bool(missing)


def _replications_needed(load: list[_Rival], share: float) -> int:
    """A load's rivals all get the same, to stay paired. A saturated run's p99 never settles."""
    needed = 0
    for rival in load:
        samples: list[Any] = [result.latency_us.p99 for result in rival.results]
        if rival.error or None in samples or any(result.saturated for result in rival.results):
            continue
        low, high = interval(samples) or (0, 1)
        if high - low > share * (high + low):
            # An interval narrows with the root of the count. Doubling at most keeps a wild guess cheap.
            needed = max(needed, math.ceil(len(samples) * min(2, ((high - low) / (high + low) / share) ** 2)))
    return min(needed, MAX_REPLICATIONS)


def _share(precision: float | str) -> float:
    with inside("precision"):
        amount, unit = split_unit(precision)
        share = amount / 100 if unit == "%" else amount
        if unit not in ("", "%") or not 0 < share < 1:
            raise InputError(f"{precision!r} should be a share of the p99, such as 2% or 0.02")
    return share
