"""The language of random amounts: `50us`, `exp(50us)`, `lognormal(median=200us, p99=1ms)` and the rest."""

import math
import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, pairwise
from statistics import NormalDist, fmean
from typing import NamedTuple

from tailtwin.model.errors import InputError, unknown
from tailtwin.model.units import nanoseconds, plain_number, size_bytes

MAX_NESTING = 8
MAX_COUNT = 1_000_000
MAX_SIGMA = 10

Reader = Callable[[str], float]


class Family(IntEnum):
    """In the order of `sampler.pxd`. The comments say what `parameters` holds."""

    CONSTANT = 0  # the amount
    EXPONENTIAL = 1  # the mean
    LOGNORMAL = 2  # the median, sigma
    PARETO = 3  # the least, alpha, the share that lies below the greatest
    GEOMETRIC = 4  # the mean of the exponential that is rounded down
    SAMPLES = 5  # the amounts, equally likely
    QUANTILES = 6  # rising probabilities from 0 to 1, then the amount at each
    MIXTURE = 7  # the cumulative probabilities of `parts`


class Distribution(NamedTuple):
    family: Family
    mean: float
    parameters: tuple[float, ...]
    parts: tuple["Distribution", ...] = ()


def constant(amount: float) -> Distribution:
    return Distribution(Family.CONSTANT, amount, (amount,))


def cumulative_shares(weights: Sequence[float]) -> tuple[float, ...]:
    """Running totals of `weights`, scaled so that the last is exactly 1."""
    totals = list(accumulate(weights))
    if not totals or totals[-1] <= 0:
        raise InputError("needs a weight above 0")
    return tuple(total / totals[-1] for total in totals)


def mixture(weights: Sequence[float], parts: Sequence[Distribution]) -> Distribution:
    shares = cumulative_shares(weights)
    return Distribution(Family.MIXTURE, fmean([part.mean for part in parts], weights), shares, tuple(parts))


def split_outside_brackets(text: str) -> list[str]:
    """Split at the commas that no bracket or quotation encloses."""
    pieces, depth, start = [], 0, 0
    for token in re.finditer(r""""[^"]*"|'[^']*'|[][(){},]""", text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and depth == 0:
            pieces.append(text[start : token.start()].strip())
            start = token.end()
    return [*pieces, text[start:].strip()]


def _named(arguments: list[str], order: Sequence[str] = ()) -> dict[str, str]:
    """Arguments by name; those written without one take their names from `order`."""
    named: dict[str, str] = {}
    for position, argument in enumerate(arguments):
        name, equals, value = argument.rpartition("=")
        if not equals and position >= len(order):
            raise InputError(f"{argument!r} is one argument too many, or needs a name")
        name = name.strip() if equals else order[position]
        if name in named:
            raise InputError(f"{name} is given twice")
        named[name] = value
    return named


def _probability(name: str) -> float:
    """`p99` as 0.99; `p999` and `p99.9` as 0.999."""
    if name in ("min", "median", "max"):
        return {"min": 0.0, "median": 0.5, "max": 1.0}[name]
    if re.fullmatch(r"p99\d+", name):
        return float("0." + name[1:])
    if not re.fullmatch(r"p(100|\d\d?(\.\d+)?)", name):
        raise unknown("argument", name, ["min", "median", "p90", "p99", "max"])
    return float(name[1:]) / 100


def _only_mean(arguments: list[str], read: Reader) -> float:
    named = _named(arguments, ["mean"])
    if set(named) != {"mean"}:
        raise InputError("takes only a mean")
    return read(named["mean"])


def _exponential(arguments: list[str], read: Reader) -> Distribution:
    mean = _only_mean(arguments, read)
    return Distribution(Family.EXPONENTIAL, mean, (mean,))


def _geometric(arguments: list[str], _: Reader) -> Distribution:
    mean = _only_mean(arguments, plain_number)
    if mean > MAX_COUNT:
        raise InputError(f"its mean is over the limit of {MAX_COUNT:,}")
    return Distribution(Family.GEOMETRIC, mean, (1 / math.log1p(1 / mean),)) if mean else constant(0)


def _lognormal(arguments: list[str], read: Reader) -> Distribution:
    named = _named(arguments)
    centres = [name for name in named if name in ("median", "p50", "mean")]
    spreads = [name for name in named if name not in centres]
    if len(centres) != 1 or len(spreads) != 1:
        raise InputError("takes a median with sigma or a percentile (p99), or a mean with sigma or sd")
    by_mean, centre, spread = centres == ["mean"], read(named[centres[0]]), spreads[0]
    if centre == 0:
        raise InputError(f"its {centres[0]} must be above 0")
    if spread == "sigma":
        sigma = plain_number(named[spread])
    elif by_mean:
        if spread != "sd":
            raise InputError("a mean goes with sigma or sd")
        sigma = math.sqrt(math.log1p((read(named[spread]) / centre) ** 2))
    else:
        probability, amount = _probability(spread), read(named[spread])
        if not 0.5 < probability < 1 or amount < centre:
            raise InputError(f"{spread} must be a percentile above the median, and no smaller than it")
        sigma = math.log(amount / centre) / NormalDist().inv_cdf(probability)
    if sigma > MAX_SIGMA:
        raise InputError(f"sigma is over the limit of {MAX_SIGMA}")
    mean_over_median = math.exp(sigma**2 / 2)
    median = centre / mean_over_median if by_mean else centre
    return Distribution(Family.LOGNORMAL, median * mean_over_median, (median, sigma))


def _pareto(arguments: list[str], read: Reader) -> Distribution:
    named = _named(arguments, ["min", "alpha"])
    if set(named) not in ({"min", "alpha"}, {"min", "alpha", "max"}, {"mean", "alpha"}):
        raise InputError("takes alpha with a min, with a min and a max, or with a mean")
    alpha = plain_number(named["alpha"])
    if alpha <= (0 if "max" in named else 1):
        raise InputError("alpha must be above 1 for the mean to be finite, or above 0 with a max")
    least = read(named["min"]) if "min" in named else read(named["mean"]) * (alpha - 1) / alpha
    greatest = read(named["max"]) if "max" in named else math.inf
    if not 0 < least < greatest:
        raise InputError("its min must be above 0 and below its max")
    ratio = least / greatest
    share = 1 - ratio**alpha
    if share == 0:
        raise InputError("alpha is too close to 0")
    integral = -math.log(ratio) if alpha == 1 else alpha * (1 - ratio ** (alpha - 1)) / (alpha - 1)
    return Distribution(Family.PARETO, least * integral / share, (least, alpha, share))


def _quantiles(points: list[tuple[float, float]]) -> Distribution:
    if points[0][0] != 0 or points[-1][0] != 1:
        raise InputError("its percentiles need a min and a max")
    if any(low > high for (_, low), (_, high) in pairwise(points)):
        raise InputError("its amounts must not fall from min to max")
    mean = sum((q - p) * (low + high) / 2 for (p, low), (q, high) in pairwise(points))
    probabilities, amounts = zip(*points, strict=True)
    return Distribution(Family.QUANTILES, mean, probabilities + amounts)


def _uniform(arguments: list[str], read: Reader) -> Distribution:
    named = _named(arguments, ["min", "max"])
    if set(named) != {"min", "max"}:
        raise InputError("takes a min and a max")
    low, high = read(named["min"]), read(named["max"])
    if low > high:
        raise InputError("its min is above its max")
    # Draws are rounded, so half a unit more on each side makes both ends as likely as the rest.
    return _quantiles([(0, low - 0.5), (1, high + 0.5)])


def _empirical(arguments: list[str], read: Reader) -> Distribution:
    if any("=" in argument for argument in arguments):
        return _quantiles(
            sorted((_probability(name), read(text)) for name, text in _named(arguments).items())
        )
    amounts = tuple(map(read, arguments))
    return Distribution(Family.SAMPLES, fmean(amounts), amounts)


def _mixture(arguments: list[str], read: Reader) -> Distribution:
    pairs = [argument.partition(":") for argument in arguments]
    if not all(colon for _, colon, _ in pairs):
        raise InputError("takes weight: amount pairs, such as mixture(0.9: 10us, 0.1: exp(1ms))")
    return mixture(
        [plain_number(weight) for weight, _, _ in pairs], [_parse(part, read) for *_, part in pairs]
    )


def _whole_count(written: str) -> float:
    count = plain_number(written)
    if count != int(count) or count > MAX_COUNT:
        raise InputError(f"{written!r} is not a whole number from 0 to {MAX_COUNT:,}")
    return count


_ANY_AMOUNT = {
    "constant": lambda arguments, read: constant(_only_mean(arguments, read)),
    "uniform": _uniform,
    "empirical": _empirical,
    "mixture": _mixture,
}
_MEASURES = _ANY_AMOUNT | {
    "exp": _exponential,
    "exponential": _exponential,
    "lognormal": _lognormal,
    "pareto": _pareto,
}
_COUNTS = _ANY_AMOUNT | {"geometric": _geometric}


@lru_cache(maxsize=65_536, typed=True)
def _parse(written: str | float, read: Reader) -> Distribution:
    text = str(written).strip().casefold()
    if "(" not in text and ")" not in text:
        return constant(read(written))  # type: ignore[arg-type]
    match = re.fullmatch(r"(\w+)\s*\((.*)\)", text, re.DOTALL)
    if not match or text.count("(") != text.count(")"):
        raise InputError(f"{text[:80]!r} is not a distribution such as exp(50us); check its brackets")
    if max(accumulate(1 if bracket == "(" else -1 for bracket in re.findall("[()]", text))) > MAX_NESTING:
        raise InputError(f"distributions are nested past the limit of {MAX_NESTING}")
    families = _COUNTS if read is _whole_count else _MEASURES
    if match[1] not in families:
        raise unknown("distribution", match[1], families)
    try:
        return families[match[1]](split_outside_brackets(match[2].strip().removesuffix(",")), read)
    except InputError as error:
        raise InputError(f"{match[1]}(...): {error}") from None


def times(written: str | float) -> Distribution:
    """A distribution of nanoseconds."""
    return _parse(written, nanoseconds)


def sizes(written: str | float) -> Distribution:
    """A distribution of bytes."""
    return _parse(written, size_bytes)


def counts(written: str | float) -> Distribution:
    return _parse(written, _whole_count)
