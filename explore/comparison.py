"""Every combination of some settings, replicated, and ranked within each load."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tailtwin.explore.display import comparison_view
from tailtwin.explore.ranking import Row, is_load_key, ranked
from tailtwin.explore.sweeping import Cell, run_cells
from tailtwin.model.deployment import Deployment
from tailtwin.model.display import as_text
from tailtwin.model.distributions import split_outside_brackets
from tailtwin.model.errors import InputError, inside
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.result import FORMAT, Record, Result, version
from tailtwin.model.tables import parse_value
from tailtwin.policies.choosing import check_policies, written
from tailtwin.sim.capacity import estimate_capacity_rps, with_plain_rates

DEFAULT_REPLICATIONS = 5
MAX_RUNS = 1_000_000

Vary = Mapping[str, Iterable[Any] | str]


class Comparison(Record, kw_only=True):
    """`rows` go load by load, in the order given, with the best of each load first."""

    rows: list[Row]
    replications: int
    version: str
    format: int = FORMAT

    @property
    def best(self) -> Row:
        """The winner of the first load."""
        return self.rows[0]

    def __str__(self) -> str:
        return as_text(comparison_view(self.rows, self.replications))


class Combination(NamedTuple):
    settings: dict[str, Any]
    deployment: Deployment  # with its rates as numbers
    capacity_rps: float | None


def compare(
    scenario: Source,
    vary: Vary | None = None,
    set: Settings | None = None,
    *,
    replications: int = DEFAULT_REPLICATIONS,
    jobs: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Comparison:
    """Simulate every combination of the values in `vary`, on `jobs` cores (by default, all).

    Replication r of every combination has the scenario's seed plus r, so all face the same requests.
    """
    if not 1 <= replications <= MAX_RUNS:
        raise InputError(f"replications must be from 1 to {MAX_RUNS:,}, not {replications}")
    loads = combine(scenario, vary or {}, set or {}, MAX_RUNS // replications)
    cells = [
        Cell(combination.deployment.scenario, replication, combination.capacity_rps)
        for load in loads
        for combination in load
        for replication in range(replications)
    ]
    with inside(name_of(scenario)):
        results = iter(run_cells(cells, jobs, progress))
    rows: list[Row] = []
    for load in loads:
        replicated: list[list[Result]] = [list(itertools.islice(results, replications)) for _ in load]
        rows += ranked([written(combination.settings) for combination in load], replicated)
    return Comparison(rows=rows, replications=replications, version=version())


def combine(scenario: Source, vary: Vary, fixed: Settings, most: int) -> list[list[Combination]]:
    """Every combination, checked before any runs, and grouped by the settings that change the load."""
    values = {key: _values(key, given) for key, given in vary.items()}
    if math.prod(map(len, values.values())) > most:
        raise InputError(f"vary gives over {most:,} combinations, which is the limit")
    load_keys = [key for key in values if is_load_key(key)]
    other_keys = [key for key in values if key not in load_keys]
    capacities: dict[str, float] = {}
    loads = []
    for load_settings in _products(values, load_keys):
        members = []
        for other_settings in _products(values, other_keys):
            settings = {key: (load_settings | other_settings)[key] for key in values}
            deployment = deploy(scenario, {**fixed, **settings})
            with inside(name_of(scenario)):
                check_policies(deployment)
            members.append((settings, deployment))
        capacity_rps = None
        if any(rate.relative for _, member in members for rate in member.scenario.load.rates):
            # A share is of the scenario as it stands, so that every rival faces the same rate.
            base = deploy(scenario, {**fixed, **load_settings})
            mix = repr(base.mix)
            with inside(name_of(scenario)):
                capacity_rps = capacities[mix] = capacities.get(mix) or estimate_capacity_rps(base)
        loads.append([Combination(own, *with_plain_rates(member, capacity_rps)) for own, member in members])
    return loads


def _values(key: str, given: Iterable[Any] | str) -> list[Any]:
    if isinstance(given, str):
        given = [parse_value(text) for text in split_outside_brackets(given) if text]
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]
    if not values:
        raise InputError(f"{key}: give the values to compare, such as {key}=A,B")
    return values


def _products(values: dict[str, list[Any]], keys: Sequence[str]) -> list[dict[str, Any]]:
    return [dict(zip(keys, row, strict=True)) for row in itertools.product(*[values[key] for key in keys])]
