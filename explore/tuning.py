"""The best parameters of a policy, and the frontier of tail against CPU.

The luckiest of many candidates looks better than it is, so each of three rounds has seeds of its own: a
search, a play-off among its best, and a last run of the winner, the frontier and the scenario as it is.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from msgspec.structs import replace
from rich.console import Group, RenderableType

from tailtwin.explore.answers import Answer
from tailtwin.explore.cells import Cell
from tailtwin.explore.display import figure_name, rows_table, settings_text
from tailtwin.explore.ranking import FIGURES, Row, put_in_order, ranked, row_fields
from tailtwin.explore.spaces import Space, default_space, given_space, reopened
from tailtwin.explore.sweeping import Progress, Sweeper, Where
from tailtwin.model.deployment import Deployment
from tailtwin.model.display import assumption_lines, line, rate_text
from tailtwin.model.errors import InputError, PolicyError, inside, unknown
from tailtwin.model.reading import Settings, Source, deploy, name_of, redeploy
from tailtwin.model.result import OverTime, Record, Result
from tailtwin.policies.choosing import check_policies, written
from tailtwin.sim.capacity import estimate_capacity_rps, with_plain_rates

if TYPE_CHECKING:
    from tailtwin.explore.drawing import Plot

DEFAULT_TRIALS = 48
MAX_TRIALS = 10_000
BATCH = 8  # It does not follow the cores, or the answer would.
FINALISTS = 4
MOST_ON_FRONTIER = 6
SEARCH_SEEDS, PLAY_OFF_SEEDS, FRESH_SEEDS = range(2), range(2, 7), range(7, 17)
CPU_TOLERANCE = 0.01  # A place on the frontier takes a saving of CPU above this share.


class Candidate(Record):
    """As the search saw it, on its two seeds."""

    settings: dict[str, Any]
    latency_us: float | None  # the objective
    busy_cores: float | None
    sound: bool  # it kept up, and lost no more requests than the best did
    error: str | None = None


class Tuning(Answer, kw_only=True, tag="tune"):
    """`best`, `baseline` and `frontier` are from seeds that had no part in choosing them."""

    objective: str
    settings: dict[str, Any]  # the best; none, if the scenario as it is was better
    confirmed: bool  # the best beats the baseline, at 95%
    best: Row
    baseline: Row
    challenger: Row | None  # the winner of the play-off, unless it failed on the fresh seeds
    frontier: list[Row]  # from the least CPU to the lowest latency
    candidates: list[Candidate]

    @property
    def rows(self) -> list[Row]:
        rows = [self.best, self.baseline, self.challenger, *self.frontier]
        return list({id(row): row for row in rows if row}.values())

    def roles(self, row: Row) -> str:
        roles = {"best": [self.best], "baseline": [self.baseline], "frontier": self.frontier}
        return ", ".join(role for role, rows in roles.items() if row in rows) or "challenger"

    def plots(self) -> Iterator["Plot"]:
        from tailtwin.explore.sweep_plots import tuning_plots

        return tuning_plots(self)

    def tidy_rows(self) -> list[dict[str, Any]]:
        return [{"role": self.roles(row)} | row.tidy() for row in self.rows]

    def view(self) -> RenderableType:
        labels = [[self.roles(row), settings_text(row.settings) or "as it is"] for row in self.rows]
        errors = [candidate.error for candidate in self.candidates if candidate.error]
        tried = f"{len(self.candidates)} candidates were tried at {rate_text(self.baseline)}."
        return Group(
            line(self._headline(), "bold"),
            line(f"{tried} These are means of {len(FRESH_SEEDS)} fresh seeds.\n"),
            rows_table(["", "settings"], labels, self.rows, self.objective),
            *[
                line(f"\n{len(errors)} candidates failed. The first: {error}", "yellow")
                for error in errors[:1]
            ],
            *assumption_lines(self.baseline),
        )

    def _headline(self) -> str:
        figure = figure_name(self.objective)
        if not self.confirmed:
            return f"Nothing that was tried is shown to beat the {figure} of the scenario as it is."
        before, after = self.baseline.latency_us[self.objective], self.best.latency_us[self.objective]
        if self.baseline.saturated or self.baseline.loses_more or not (before and after):
            return f"{settings_text(self.settings)} completes more requests than the scenario as it is."
        return f"{settings_text(self.settings)} cuts {figure} by {1 - after / before:.1%}."


class _Contest:
    """Runs candidates, each a dict of settings, at the load of the scenario as it is."""

    def __init__(
        self, deployment: Deployment, sweeper: Sweeper, progress: Progress | None, runs: int
    ) -> None:
        self._base, self._capacity_rps = with_plain_rates(deployment)
        self._sweeper, self._progress, self._expected_runs = sweeper, progress, runs

    def cell(self, settings: dict[str, Any]) -> Cell:
        deployment = redeploy(self._base, settings)
        check_policies(deployment)
        if any(rate.relative for rate in deployment.scenario.load.rates):
            self._capacity_rps = self._capacity_rps or estimate_capacity_rps(self._base)
        return Cell(with_plain_rates(deployment, self._capacity_rps)[0].scenario, 0, self._capacity_rps)

    def run(self, cells: Sequence[Cell], seeds: range) -> list[list[Result] | InputError | PolicyError]:
        outcomes = self._sweeper.run(
            [cell._replace(replication=r) for cell in cells for r in seeds], self._tell
        )
        grouped: list[Any] = [
            outcomes[start : start + len(seeds)] for start in range(0, len(outcomes), len(seeds))
        ]
        return [
            next((outcome for outcome in own if isinstance(outcome, InputError | PolicyError)), own)
            for own in grouped
        ]

    def rank(self, rivals: Sequence[dict[str, Any]], seeds: range, objective: str) -> list[tuple[Any, Row]]:
        """Each rival with its row, the best first. Any but the scenario as it is may fail and drop out."""
        outcomes = self.run(list(map(self.cell, rivals)), seeds)
        if not rivals[0] and isinstance(outcomes[0], Exception):
            raise outcomes[0]
        sound = [
            (own, results) for own, results in zip(rivals, outcomes, strict=True) if isinstance(results, list)
        ]
        labels = [written(own) for own, _ in sound]
        rows = ranked(labels, [results for _, results in sound], objective)
        return [(sound[labels.index(row.settings)][0], row) for row in rows]

    def _tell(self, _: float) -> None:
        if self._progress:
            self._progress(min(1, self._sweeper.runs / self._expected_runs))


def tune(
    scenario: Source,
    search: Mapping[str, Any] | None = None,
    set: Settings | None = None,
    *,
    objective: str = "p99",
    trials: int = DEFAULT_TRIALS,
    progress: Progress | None = None,
    **where: Unpack[Where],
) -> Tuning:
    """Search for the settings with the lowest `objective`. None wins by shedding or by falling behind.

    `search` maps any keys to a `(low, high)` tuple or a list of choices. By default it is every parameter of
    the scenario's policies, from an eighth of its value to eight times it.
    """
    objective = objective.casefold().replace(".", "")
    if objective not in FIGURES:
        raise unknown("objective", objective, FIGURES)
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"trials must be from 1 to {MAX_TRIALS:,}, not {trials}")
    deployment = deploy(scenario, set)
    runs = trials * len(SEARCH_SEEDS) + FINALISTS * (len(PLAY_OFF_SEEDS) + len(FRESH_SEEDS))
    with inside(name_of(scenario)), Sweeper(**where) as sweeper:
        deployment = redeploy(deployment, reopened(deployment))
        space = given_space(search) if search else default_space(deployment)
        contest = _Contest(deployment, sweeper, progress, runs)
        tried = _search(contest, space, objective, trials, deployment.scenario.seed)
        finalists = [settings for settings, candidate in tried if candidate.error is None][:FINALISTS]
        winners = [settings for settings, _ in contest.rank(finalists, PLAY_OFF_SEEDS, objective)[:1]]
        points = [(own.busy_cores, own.latency_us, settings) for settings, own in tried if own.sound]
        edge = _frontier(points)[:-1]
        edge = edge[:: math.ceil(len(edge) / MOST_ON_FRONTIER) or 1]
        rivals: list[dict[str, Any]] = [
            {},
            *winners,
            *(settings for settings in edge if settings not in winners),
        ]
        final = contest.rank(rivals, FRESH_SEEDS, objective)
    baseline = next(row for settings, row in final if not settings)
    best = next(row for settings, row in final if not settings or settings in winners)
    sound = [row for _, row in final if _is_sound(row)]
    tuning = Tuning(
        objective=objective,
        settings=best.settings,
        confirmed=best.rank < baseline.rank,
        best=best,
        baseline=baseline,
        challenger=next((row for settings, row in final if settings in winners), None),
        frontier=_frontier([(row.cpu.busy_cores, row.latency_us[objective], row) for row in sound]),
        candidates=[candidate for _, candidate in tried],
    )
    return tuning.made_by(sweeper)


def _search(
    contest: _Contest, space: Space, objective: str, trials: int, seed: int
) -> list[tuple[dict[str, Any], Candidate]]:
    """Each distinct candidate, the best first. A tree-structured Parzen estimator proposes them."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(n_startup_trials=max(BATCH, trials // 3), seed=seed % 2**32)
    study = optuna.create_study(sampler=sampler)
    seen: dict[str, dict[str, Any]] = {}  # Each of these three is by the `repr` of the settings.
    errors: dict[str, Exception] = {}
    row_of: dict[str, Row] = {}
    rows: list[Row] = []
    for done in range(0, trials, BATCH):
        asked = [study.ask() for _ in range(min(BATCH, trials - done))]
        proposals = [{key: axis.suggest(trial, key) for key, axis in space.items()} for trial in asked]
        cells: dict[str, Cell] = {}
        for settings in proposals:
            if (name := repr(settings)) not in seen:
                seen[name] = settings
                try:
                    cells[name] = contest.cell(settings)
                except (InputError, PolicyError) as error:
                    errors[name] = error
        for name, outcome in zip(cells, contest.run(list(cells.values()), SEARCH_SEEDS), strict=True):
            if isinstance(outcome, Exception):
                errors[name] = outcome
            else:
                row_of[name] = Row(**row_fields({"name": name}, list(map(_bare, outcome))))
                rows.append(row_of[name])
        put_in_order(rows, objective)
        for trial, name in zip(asked, map(repr, proposals), strict=True):
            study.tell(trial, _cost(row_of[name], objective) if name in row_of else math.inf)
    if not rows:
        raise next(iter(errors.values()))
    tried = [
        (own, Candidate(written(own), row.latency_us[objective], row.cpu.busy_cores, _is_sound(row)))
        for row in rows
        for own in [seen[row.settings["name"]]]
    ]
    failed = [(seen[name], str(error)) for name, error in errors.items()]
    return tried + [(own, Candidate(written(own), None, None, False, error)) for own, error in failed]


def _bare(result: Result) -> Result:
    """Without its bulk, which the search does not look at."""
    return replace(result, scenario={}, functions={}, request_kinds={}, over_time=OverTime())


def _is_sound(row: Row) -> bool:
    return not (row.saturated or row.loses_more)


def _cost(row: Row, objective: str) -> float:
    """One number in the order of `ranked`. The estimator looks at the order alone."""
    if _is_sound(row):
        return -1 / (1 + (row.latency_us[objective] or math.inf))
    return 1 + 1 / (1 + row.throughput_rps) if row.saturated else row.requests.lost_share


def _frontier(points: list[tuple[Any, Any, Any]]) -> list[Any]:
    """Of (CPU, latency, subject): those that no other beats in both, from the least CPU up."""
    kept: list[tuple[Any, Any, Any]] = []
    for point in sorted((point for point in points if point[1] is not None), key=lambda point: point[1]):
        if not kept or point[0] < (1 - CPU_TOLERANCE) * kept[-1][0]:
            kept.append(point)
    return [subject for _, _, subject in reversed(kept)]
