"""tailtwin: simulate microsecond-scale microservices, and find the policy with the best tail."""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

from tailtwin import freshness

freshness.check()

# Names load on first use, which keeps `tailtwin --help` quick. The stub says where each one is.
_HOME_OF = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("tailtwin.model.result").version()
    if (home := _HOME_OF.get(name)) is None:
        raise AttributeError(f"module 'tailtwin' has no attribute {name!r}")
    return import_module(f"{home}.{name}") if home == __name__ else getattr(import_module(home), name)


def __dir__() -> list[str]:
    return __all__
