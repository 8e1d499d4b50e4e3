"""Writes a scenario's tables as TOML for people: a step to a line, with comments."""

import json
import re
import textwrap
from typing import Any

NOTE = "#"  # the key of a table's comment
WIDTH = 110
MAX_NOTE_CHARACTERS = 160
_INDENT = "  "
_ABOUT_THE_TAPE = (
    "Each call draws its shape and times together from the tape, which the steps below sum up. "
    "Edit a function's steps, and it runs those instead."
)
_LISTED = 3  # names in a line of a summary


def printable(text: str) -> str:
    """Users' text on one short line, with nothing that could end a comment or steer a terminal."""
    if not (shown := text[:MAX_NOTE_CHARACTERS]).isprintable():
        shown = "".join(character if character.isprintable() else " " for character in shown)
    return shown + ("..." if len(text) > MAX_NOTE_CHARACTERS else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(texts: list[str], separator: str = ", ") -> str:
    more = [f"and {len(texts) - _LISTED:,} more"] if len(texts) > _LISTED else []
    return separator.join(texts[:_LISTED] + more)


def scenario_text(header: list[str], tables: dict[str, Any], notes: dict[str, str]) -> str:
    """`notes` has a comment for each function."""
    paragraphs = [*header, *[_ABOUT_THE_TAPE] * ("tape" in tables)]
    comments = [
        textwrap.fill(text, WIDTH, initial_indent="# ", subsequent_indent="#   ") for text in paragraphs
    ]
    sections = [
        "\n".join(comments),
        _section([], {key: item for key, item in tables.items() if not isinstance(item, dict)}),
    ]
    sections += [
        _section(["runtime"], tables["runtime"]),
        _section(["load"], {key: item for key, item in tables["load"].items() if key != "mix"}),
        _section(["load", "mix"], tables["load"]["mix"]),
    ]
    sections += [
        _section(["functions", name], table, notes.get(name, ""))
        for name, table in tables["functions"].items()
    ]
    return "\n\n".join(sections) + "\n"


def _section(path: list[str], table: dict[str, Any], note: str = "") -> str:
    """A table under its header; with an empty `path`, the keys at the top of the file."""
    header = [f"[{'.'.join(map(_key, path))}]{_comment({NOTE: note})}"] if path else []
    return "\n".join(header + [f"{_key(key)} = {_value(item, '')}" for key, item in table.items()])


def without_notes(steps: Any) -> Any:
    if isinstance(steps, dict):
        return {key: without_notes(item) for key, item in steps.items() if key != NOTE}
    return list(map(without_notes, steps)) if isinstance(steps, list) else steps


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name, "")


def _comment(value: Any) -> str:
    return f"  # {printable(value[NOTE])}" if isinstance(value, dict) and value.get(NOTE) else ""


def _value(value: Any, indent: str) -> str:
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
