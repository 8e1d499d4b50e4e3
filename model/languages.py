"""What kind of code a handler is, which is told by how it is written."""

from typing import Any, Literal

Language = Literal["Python", "C", "Node.js", "program"]
# Those whose workers are programs on a pipe, and the platform's cost for each. Any program is priced as Go.
PLATFORM_KEYS: dict[Language, str] = {"program": "go", "Node.js": "node"}

_LANGUAGE_OF_SUFFIX: dict[str, Language] = {
    "py": "Python",
    "so": "C",
    "js": "Node.js",
    "mjs": "Node.js",
    "cjs": "Node.js",
}


def split_handler(handler: str) -> tuple[str, str]:
    """Its file or module, and the name within that, if it gives one."""
    home, colon, name = handler.rpartition(":")
    return (home, name) if colon and "/" not in name else (handler, "")


def language_of(handler: Any) -> Language:
    """A function that has only steps counts as Python."""
    if not isinstance(handler, str):
        return "program" if isinstance(handler, list) else "Python"
    home, name = split_handler(handler)
    return _LANGUAGE_OF_SUFFIX.get(home.rpartition(".")[2] if "." in home else "") or (
        "Python" if name else "program"
    )


def command_of(handler: str | list[str]) -> list[str]:
    """Of a program."""
    return handler if isinstance(handler, list) else [handler]
