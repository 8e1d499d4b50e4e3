"""Edits to nested plain tables: merging two, and setting one key as `--set` does."""

import re
import tomllib
from typing import Any

from tailtwin.model.errors import InputError, unknown

_KEY_PART = re.compile(r'"(.+?)"(?=\s*(?:[.\[\]]|$))|([^.\[\]"]+)')


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            both[key] = merged(base[key], over[key])
    return both


def parse_value(text: str) -> Any:
    """A value from the command line: TOML if it reads as that, or else a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text.strip()


def key_parts(key: str) -> list[str]:
    """`functions.front.steps[0].work`, or `...steps.0.work`, as its parts."""
    parts = [quoted or bare.strip() for quoted, bare in _KEY_PART.findall(key)]
    if not parts:
        raise InputError("the key is empty")
    return parts


def set_key(scenario: dict[str, Any], parts: list[str], value: Any) -> None:
    """Set one key of a scenario's tables; `None` removes it."""
    adjusts = len(parts) > 2 and parts[2] not in ("steps", "handler", "services")  # as opposed to defining
    if adjusts and parts[0] in ("functions", "groups") and parts[1] not in scenario.get(parts[0], {}):
        raise unknown(parts[0].removesuffix("s"), parts[1], scenario.get(parts[0], {}))
    place: Any = scenario
    for depth, part in enumerate(parts):
        slot: Any = part
        if isinstance(place, list):
            if not part.isdecimal() or int(part) >= len(place):
                raise InputError(f"{parts[depth - 1]} is a list of {len(place)}, numbered from 0")
            slot = int(part)
        elif not isinstance(place, dict):
            raise InputError(f"{parts[depth - 1]} is a single value, with no keys inside")
        if depth < len(parts) - 1:
            inner = place[slot] if isinstance(place, list) else place.get(slot, {})
            place[slot] = _spelled_out(inner, parts[: depth + 1])
            place = place[slot]
        elif value is None and isinstance(place, dict):
            place.pop(slot, None)
        else:
            place[slot] = value


def _spelled_out(value: Any, parts: list[str]) -> Any:
    """The table that a shorthand stands for, so that one of its keys can be set."""
    if parts[-1] == "workers" and isinstance(value, int):
        return {"min": value, "max": value}
    if parts[-2:-1] == ["policies"] and not isinstance(value, dict):
        return {"use": value}
    return value
