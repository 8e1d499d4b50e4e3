"""Checks on the parameters of built-in policies."""

from tailtwin.model.errors import InputError
from tailtwin.model.units import MS, nanoseconds


def within(name: str, value: object, least: float, greatest: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= greatest:
        raise InputError(f"{name} must be a number from {least:,} to {greatest:,}, not {value!r}")
    return value


def period_ns(name: str, value: str | float) -> int:
    if nanoseconds(value) < MS:
        raise InputError(f"{name} must be at least 1ms, not {value!r}")
    return nanoseconds(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value
