"""Writes a scenario's tables as TOML for people: a step to a line, with comments."""

import json
import re
import textwrap
from typing import Any

import numpy as np

from tailtwin.traces.amounts import written_times

NOTE = "#"  # the key of a table's comment
WIDTH = 110
MAX_NOTE_CHARACTERS = 160
_INDENT = "  "


def printable(text: str) -> str:
    """Users' text on one short line, with nothing that could end a comment or steer a terminal."""
    shown = "".join(character if character.isprintable() else " " for character in text[:MAX_NOTE_CHARACTERS])
    return shown + ("..." if len(text) > MAX_NOTE_CHARACTERS else "")


def paragraph(text: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent="# ", subsequent_indent="#   ")


def section(path: list[str], table: dict[str, Any]) -> str:
    """A table under its header; with an empty `path`, the keys at the top of the file."""
    header = [f"[{'.'.join(map(_key, path))}]{_comment(table)}"] if path else []
    return "\n".join(header + [f"{_key(key)} = {_value(table[key], '')}" for key in table if key != NOTE])


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name, "")


def _comment(value: Any) -> str:
    return f"  # {printable(value[NOTE])}" if isinstance(value, dict) and value.get(NOTE) else ""


def _value(value: Any, indent: str) -> str:
    if isinstance(value, np.ndarray):
        value = written_times(value)
    if isinstance(value, dict):
        pairs = [f"{_key(key)} = {_value(item, indent)}" for key, item in value.items() if key != NOTE]
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return _array(value, indent)
    # JSON's numbers, booleans and strings are TOML's too; our strings have no control characters.
    return json.dumps(value, ensure_ascii=False)


def _array(values: list[Any], indent: str) -> str:
    inner = indent + _INDENT
    items = [(_value(value, inner), _comment(value)) for value in values]
    one_line = f"[{', '.join(item for item, _ in items)}]"
    fits = len(f"{indent}steps = {one_line}") <= WIDTH and "\n" not in one_line
    if fits and not any(comment for _, comment in items):
        return one_line
    lines = []
    for item, comment in items:
        first, newline, rest = f"{item},".partition("\n")
        lines.append(f"{inner}{first}{comment}{newline}{rest}\n")
    return f"[\n{''.join(lines)}{indent}]"
