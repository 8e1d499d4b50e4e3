"""Times, sizes and rates as people write them."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from tailtwin.model.errors import InputError, unknown

US = 1_000
MS = 1_000_000
SECOND = 1_000_000_000
MAX_NS = 365 * 86_400 * SECOND
MAX_BYTES = 2**30
MAX_RATE_RPS = 1e9

# Keys are case-folded, which turns the micro sign into a Greek mu.
NS_PER_UNIT = {
    "ns": 1,
    "us": US,
    "\N{GREEK SMALL LETTER MU}s": US,
    "ms": MS,
    "s": SECOND,
    "sec": SECOND,
    "min": 60 * SECOND,
    "h": 3600 * SECOND,
}
_BYTES_PER_UNIT = {"b": 1, "kb": 2**10, "kib": 2**10, "mb": 2**20, "mib": 2**20, "gb": 2**30, "gib": 2**30}
_RPS_PER_UNIT = {"": 1, "/s": 1, "rps": 1, "qps": 1, "k": 1000, "k/s": 1000}
_QUANTITY = re.compile(r"([-+]?(?:\d[\d_]*(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)\s*([^\d\s.,]*)")


class Rate(NamedTuple):
    """Requests a second or, if `relative`, a fraction of the capacity."""

    amount: float
    relative: bool


def split_unit(written: str | float) -> tuple[float, str]:
    """`"1.5 ms"` as `(1.5, "ms")`. The number is finite and not negative."""
    match = _QUANTITY.fullmatch(str(written).strip().casefold())
    if not match:
        hint = "; write decimals with a point, and no separator of thousands" if "," in str(written) else ""
        raise InputError(f"{written!r} is not a number with an optional unit{hint}")
    amount = float(match[1].replace("_", ""))
    if amount < 0:
        raise InputError(f"{written!r} is negative")
    if math.isinf(amount):
        raise InputError(f"{written!r} is too large")
    return amount, match[2]


def _scaled(written: str | float, units: dict[str, int], example_unit: str) -> float:
    amount, unit = split_unit(written)
    if unit not in units and amount:
        if not unit:
            raise InputError(f'{written!r} has no unit; write it like "{amount:g}{example_unit}"')
        raise unknown("unit", unit, units)
    return amount * units.get(unit, 0)


@lru_cache(maxsize=4096, typed=True)
def nanoseconds(written: str | float) -> int:
    """`"1.5ms"` as 1,500,000. A unit is required, except on 0."""
    amount = _scaled(written, NS_PER_UNIT, "us")
    if amount > MAX_NS:
        raise InputError(f"{written!r} is over the limit of a year")
    return round(amount)


def size_bytes(written: str | float) -> int:
    """`"4KB"` as 4,096."""
    amount = _scaled(written, _BYTES_PER_UNIT, "B")
    if amount > MAX_BYTES:
        raise InputError(f"{written!r} is over the limit of 1GB")
    return round(amount)


def memory_bytes(written: str | float) -> int:
    amount = _scaled(written, _BYTES_PER_UNIT, "MB")
    if not 64 * 2**20 <= amount <= 2**50:
        raise InputError(f"{written!r} should be from 64MB to a million GB")
    return round(amount)


def plain_number(written: str | float) -> float:
    amount, unit = split_unit(written)
    if unit:
        raise InputError(f"{written!r} should be a number with no unit")
    return amount


def rate(written: str | float) -> Rate:
    amount, unit = split_unit(written)
    if unit == "%":
        return Rate(amount / 100, relative=True)
    amount = _scaled(written, _RPS_PER_UNIT, "")
    if amount > MAX_RATE_RPS:
        raise InputError(f"{written!r} is over the limit of {MAX_RATE_RPS:,.0f} requests a second")
    return Rate(amount, relative=False)


def format_ns(time_ns: float, digits: int = 3) -> str:
    """A time in the largest unit that suits it, which `nanoseconds` reads back."""
    rounded = float(f"{time_ns:.{digits}g}")
    unit = next((unit for unit in ("s", "ms", "us") if rounded >= NS_PER_UNIT[unit]), "ns")
    return f"{rounded / NS_PER_UNIT[unit]:.12g}{unit}"
