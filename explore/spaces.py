"""What `tune` searches: the ranges that it is given, or else the parameters of the scenario's policies."""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from tailtwin.explore.combinations import listed_values
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, inside
from tailtwin.model.tables import parse_value
from tailtwin.model.units import NS_PER_UNIT, format_ns, nanoseconds, split_unit
from tailtwin.policies import BUILT_IN, Policy
from tailtwin.policies.choosing import named_parameters, new_policy, parameters_of

if TYPE_CHECKING:
    from optuna import Trial

REACH = 8  # A parameter is tried from its own value over this, to its own value times this.
WIDE = 8  # A range whose ends are this many times apart is searched by ratio.
SIGNIFICANT_DIGITS = 3
NARROWINGS = 64


class Range(NamedTuple):
    low: float
    high: float
    unit: str = ""  # of its ends; a time's is "ns"

    def written(self, amount: float, digits: int = SIGNIFICANT_DIGITS) -> Any:
        if self.unit == "ns":
            return format_ns(amount, digits)
        rounded = float(f"{amount:.{digits}g}")
        return f"{rounded:.12g}{self.unit}" if self.unit else rounded

    def suggest(self, trial: "Trial", name: str) -> Any:
        by_ratio = self.low > 0 and self.high >= WIDE * self.low
        if isinstance(self.low, int) and isinstance(self.high, int) and not self.unit:
            return trial.suggest_int(name, self.low, self.high, log=by_ratio)
        value = trial.suggest_float(name, self.low, self.high, log=by_ratio)
        # Round enough to type, but fine enough for a narrow range.
        digits = SIGNIFICANT_DIGITS + int(math.log10(max(1, abs(self.high) / (self.high - self.low))))
        return self.written(value, digits)


class Choice(NamedTuple):
    options: list[Any]

    def suggest(self, trial: "Trial", name: str) -> Any:
        return self.options[trial.suggest_categorical(name, range(len(self.options)))]


class AnyBuiltIn(NamedTuple):
    """Any built-in policy of a kind, with any parameters."""

    kind: str
    cores: int

    def suggest(self, trial: "Trial", name: str) -> Any:
        use = Choice(list(BUILT_IN[self.kind])).suggest(trial, name)
        space = _parameter_space(new_policy(self.kind, use), self.cores)
        parameters = {key: axis.suggest(trial, f"{name}.{use}.{key}") for key, axis in space.items()}
        return {"use": use, **parameters} if parameters else use


Space = dict[str, Range | Choice | AnyBuiltIn]


def given_space(search: Mapping[str, Any]) -> Space:
    """A tuple or "LOW..HIGH" is a range; a list or "A,B,C" is a choice."""
    space: Space = {}
    for key, given in search.items():
        if isinstance(given, str) and given.count("..") == 1 and not any(mark in given for mark in ",/"):
            given = tuple(map(parse_value, given.split("..")))
        with inside(key):
            is_range = isinstance(given, tuple) and len(given) == 2
            space[key] = _range(*given) if is_range else Choice(listed_values("search", given))
    return space


def default_space(deployment: Deployment) -> Space:
    """Every parameter of every policy in use. If there is none, the choice of a concurrency policy."""
    cores = max(group.runtime.cores for group in deployment.groups)
    space: Space = {
        f"{key}.{name}": axis
        for key, kind, chosen in _policies(deployment)
        for name, axis in _parameter_space(new_policy(kind, chosen), cores).items()
    }
    return space or {"policies.concurrency": AnyBuiltIn("concurrency", cores)}


def reopened(deployment: Deployment) -> dict[str, Any]:
    """Settings that turn each policy that was given as an object into its class and parameters."""
    return {
        key: {"use": type(policy), **named_parameters(policy)}
        for key, _, policy in _policies(deployment)
        if isinstance(policy, Policy)
    }


def _policies(deployment: Deployment) -> Iterator[tuple[str, str, Any]]:
    """The key and the kind of each, and what the scenario says there."""
    if sum(group.runtime.most_nodes for group in deployment.groups) > 1:
        yield "policies.balancer", "balancer", deployment.balancer
    if deployment.scenario.logbook is not None:
        yield "policies.cut", "cut", deployment.cut
    for group in deployment.groups:
        for kind, chosen in group.policies.items():
            yield deployment.key_of(group, f"policies.{kind}"), kind, chosen


def _parameter_space(policy: Any, cores: int) -> dict[str, Range | Choice]:
    space: dict[str, Range | Choice] = {}
    for name, parameter in parameters_of(type(policy)).items():
        value = named_parameters(policy).get(name, parameter.default)
        if isinstance(value, bool):
            space[name] = Choice([False, True])
        elif isinstance(value, int) and 0 < value < REACH and "float" in str(parameter.annotation):
            space[name] = Range(value / REACH, float(value * REACH))
        elif isinstance(value, int) and value > 0:
            space[name] = Range(max(1, value // REACH), value * REACH)
        elif isinstance(value, float) and value > 0:
            space[name] = Range(value / REACH, 1.0 if value < 1 <= value * REACH else value * REACH)
        elif value == 0:
            space[name] = Range(0.0, 1.0) if isinstance(value, float) else Range(0, REACH)
        elif isinstance(value, str):
            with suppress(InputError):  # It is not a time.
                if time_ns := nanoseconds(value):
                    space[name] = Range(time_ns / REACH, time_ns * REACH, "ns")
        elif value is None and _is_count(parameter):
            space[name] = Range(1, REACH * cores)
        if isinstance(axis := space.get(name), Range) and value is not None:
            space[name] = _narrowed(axis, policy, name, value)
    return {name: axis for name, axis in space.items() if not isinstance(axis, Range) or axis.low < axis.high}


def _narrowed(axis: Range, policy: Any, name: str, value: Any) -> Range:
    """To the values around its own that the policy's constructor accepts."""

    def is_accepted(amount: float) -> bool:
        try:
            type(policy)(**named_parameters(policy) | {name: axis.written(amount) if axis.unit else amount})
        except Exception:  # A user's constructor may refuse in any way.
            return False
        return True

    def furthest(end: float) -> float:
        own = nanoseconds(value) if axis.unit else value
        tries = (type(end)(end + (own - end) * step / NARROWINGS) for step in range(NARROWINGS))
        return next(filter(is_accepted, tries), type(end)(own))

    return Range(furthest(axis.low), furthest(axis.high), axis.unit)


def _is_count(parameter: inspect.Parameter) -> bool:
    return str(parameter.annotation) in ("int | None", "float | None")


def _range(low: Any, high: Any) -> Range:
    unit = ""
    if isinstance(low, str) or isinstance(high, str):
        (low_amount, low_unit), (high_amount, unit) = split_unit(low), split_unit(high)
        if unit in NS_PER_UNIT or low_unit in NS_PER_UNIT:
            low, high, unit = nanoseconds(low), nanoseconds(high), "ns"
        elif low_unit == unit or not low_amount:
            low, high = low_amount, high_amount
        else:
            raise InputError(f"write both ends in one unit, such as 10%..90%, not {low}..{high}")
    if not all(isinstance(end, int | float) and math.isfinite(end) for end in (low, high)) or low >= high:
        raise InputError("a range runs from a lower amount to a higher, such as 1..64, 1ms..50ms or 10%..90%")
    return Range(low, high, unit)
