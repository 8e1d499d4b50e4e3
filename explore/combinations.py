"""Every combination of some settings, as deployments that have been checked."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tailtwin.explore.ranking import is_load_key
from tailtwin.model.deployment import Deployment
from tailtwin.model.distributions import split_outside_brackets
from tailtwin.model.errors import InputError, inside
from tailtwin.model.reading import Settings, Source, Variants, name_of
from tailtwin.model.tables import key_parts, parse_value
from tailtwin.policies.choosing import check_policies
from tailtwin.sim.capacity import estimate_capacity_rps, with_plain_rates

Vary = Mapping[str, Iterable[Any] | str]


class Combination(NamedTuple):
    settings: dict[str, Any]
    deployment: Deployment  # with its rates as numbers
    capacity_rps: float | None


def combine(
    scenario: Source,
    vary: Vary,
    fixed: Settings,
    most: int,
    fit: Callable[[Deployment], Deployment] = lambda own: own,
) -> list[list[Combination]]:
    """Every combination, checked before any runs, and grouped by the settings that change the load."""
    values = {key: listed_values(key, given) for key, given in vary.items()}
    if math.prod(map(len, values.values())) > most:
        raise InputError(f"vary gives over {most:,} combinations, which is the limit")
    load_keys = [key for key in values if is_load_key(key)]
    other_keys = [key for key in values if key not in load_keys]
    capacities: dict[str, float] = {}
    variants, loads = Variants(scenario), []
    for load_settings in _products(values, load_keys):
        members = []
        for other_settings in _products(values, other_keys):
            settings = {key: (load_settings | other_settings)[key] for key in values}
            deployment = fit(variants.deploy(_outermost_first({**fixed, **settings})))
            with inside(name_of(scenario)):
                check_policies(deployment)
            members.append((settings, deployment))
        capacity_rps = None
        if any(rate.relative for _, member in members for rate in member.scenario.load.rates):
            # A share is of the scenario as it stands, so that every rival faces the same rate.
            base = fit(variants.deploy(_outermost_first({**fixed, **load_settings})))
            mix = repr(base.mix)
            with inside(name_of(scenario)):
                capacity_rps = capacities[mix] = capacities.get(mix) or estimate_capacity_rps(base)
        loads.append([Combination(own, *with_plain_rates(member, capacity_rps)) for own, member in members])
    return loads


def _outermost_first(settings: dict[str, Any]) -> dict[str, Any]:
    """A varied policy would take the place of a parameter of it that was set earlier, so that comes after."""
    paths = {key: tuple(key_parts(key)) for key in settings}

    def depth(key: str) -> int:
        return sum(paths[key][: len(other)] == other for other in set(paths.values()))

    return {key: settings[key] for key in sorted(settings, key=depth)}


def listed_values(key: str, given: Iterable[Any] | str) -> list[Any]:
    if isinstance(given, str):
        given = [parse_value(text) for text in split_outside_brackets(given) if text]
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]
    if not values:
        raise InputError(f"{key}: give the values to compare, such as {key}=A,B")
    return values


def _products(values: dict[str, list[Any]], keys: Sequence[str]) -> list[dict[str, Any]]:
    return [dict(zip(keys, row, strict=True)) for row in itertools.product(*[values[key] for key in keys])]
