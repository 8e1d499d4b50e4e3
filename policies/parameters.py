"""Checks on the parameters of built-in policies."""

from tailtwin.model.errors import InputError


def within(name: str, value: object, least: float, greatest: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= greatest:
        raise InputError(f"{name} must be a number from {least:,} to {greatest:,}, not {value!r}")
    return value
