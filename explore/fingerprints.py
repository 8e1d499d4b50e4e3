"""A digest of everything that a run's result hangs on, so that a stored result is never a stale one.

Users' code is followed from the policy or handler to whatever it names: its bases, helpers, constants and
imports, and the files that its strings name. A comment, or an edit elsewhere in its file, changes nothing.
"""

import dis
import hashlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tailtwin.model.languages import language_of
from tailtwin.model.result import version
from tailtwin.model.usercode import load_named
from tailtwin.policies import INTERFACES
from tailtwin.policies.choosing import new_policy

MAX_PATH_LETTERS = 4096
_INSTALLED = tuple(
    str(Path(folder)) + os.sep
    for folder in (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
)
# Of a class or a module: where it was defined, and Python's own bookkeeping.
_INCIDENTAL = {
    *("__module__", "__firstlineno__", "__doc__", "__dict__", "__weakref__", "__slotnames__", "_abc_impl"),
    *("__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__"),
    *("__builtins__", "__file__", "__cached__", "__loader__", "__spec__", "__path__"),
}


def fingerprint(tables: dict[str, Any]) -> str | None:
    """Of a scenario's plain tables. `None` if they hold something whose state cannot be read."""
    digest = _Digest()
    try:
        digest.add([_build(), tables, list(_user_code(tables))])
    except Exception:  # Users' objects may refuse in any way. Such a run is simply not stored.
        return None
    return digest.hash.hexdigest()


def file_digest(path: str) -> str | None:
    """`None` if there is no such file."""
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return None
    status = Path(path).stat()
    return _content_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def own_file(module: ModuleType | None) -> str | None:
    """The source of a module that is the user's own: not Python's, not ours and not installed."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or file.startswith(_INSTALLED):
        return None
    return None if _is_ours(getattr(module, "__name__", "")) else os.path.abspath(file)  # noqa: PTH100


def named_code(tables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The users' handlers and policies that a simulation runs, as they were given, each with its kind."""
    for function in tables.get("functions", {}).values():
        if "handler" in function and "steps" not in function and language_of(function["handler"]) == "Python":
            yield "handler", function["handler"]
    owners = (tables, *tables.get("groups", {}).values())
    for policies in [owner.get("policies", {}) for owner in owners] + tables.get("swaps", []):
        for kind, chosen in policies.items():
            use = chosen.get("use", "") if isinstance(chosen, dict) else chosen
            if kind in INTERFACES and (not isinstance(use, str) or ":" in use):
                yield kind, chosen


def _user_code(tables: dict[str, Any]) -> Iterator[Any]:
    for kind, given in named_code(tables):
        if kind != "handler":
            yield new_policy(kind, given)  # An instance holds whatever its constructor has read.
        elif isinstance(given, str):
            yield load_named(given)


@lru_cache(maxsize=4096)
def _content_digest(path: str, *stamp: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _build() -> list[Any]:
    """A checkout changes under one version number."""
    root = Path(__file__).parent.parent
    folders = [root / name for name in ("model", "policies", "logbook", "sim", "explore")]
    files = sorted(file for folder in folders for file in folder.glob("*") if file.suffix in (".py", ".so"))
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
    return [version(), sys.version, hashlib.sha256(repr(stamps).encode()).hexdigest()]


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "tailtwin"


def _is_own(name: str | None) -> bool:
    module = sys.modules.get(name or "")
    return name == "__main__" or module is None or own_file(module) is not None


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}  # Holding each object keeps its id from being reused.

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind is str:
            is_name = len(value) < MAX_PATH_LETTERS and ("." in value or os.sep in value)
            self._put(value, file_digest(value) if is_name else None)
        elif value is None or value is ... or kind in (bool, int, float, complex):
            self._put(value)
        elif kind in (bytes, bytearray):
            self._put(len(value))
            self.hash.update(value)
        elif kind is tuple:
            self._add_all(value)
        elif id(value) in self._seen:
            self._put("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._put(kind.__name__)
            self._add_all(self._parts(value))

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, dict):
            return value if type(value) is list else value.items()
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if isinstance(value, Path):
            return [str(value)]
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        if isinstance(value, ModuleType):
            return _members(value) if own_file(value) else _installed(value.__name__)
        if isinstance(value, type | FunctionType) and not _is_own(value.__module__):
            # A library's decorator may have wrapped the user's function.
            closure = _closure(value) if "<locals>" in value.__qualname__ else None
            return value.__qualname__, _installed(value.__module__), closure
        if isinstance(value, type):
            return value.__qualname__, value.__bases__, _members(value)
        if isinstance(value, FunctionType):
            defaults = value.__defaults__, value.__kwdefaults__
            return value.__code__, defaults, _closure(value), vars(value), list(_named_by(value))
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return [value.func]
        if hasattr(value, "__wrapped__"):  # staticmethod, classmethod and functools.cache
            return [value.__wrapped__]
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _add_all(self, parts: Any) -> None:
        self._put(len(parts))
        for part in parts:
            self.add(part)

    def _put(self, *atoms: object) -> None:
        self.hash.update(repr(atoms).encode(errors="backslashreplace"))


def _installed(name: str) -> tuple[str, str]:
    package = sys.modules.get(name.partition(".")[0])
    return name, "" if _is_ours(name) else str(getattr(package, "__version__", ""))


def _members(owner: Any) -> list[tuple[str, Any]]:
    return [(name, member) for name, member in vars(owner).items() if name not in _INCIDENTAL]


def _closure(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]


def _named_by(function: FunctionType) -> Iterator[Any]:
    """The globals that a function uses, and the user's modules that it imports as it runs."""
    for operation, name in _names_in(function.__code__):
        if operation == "IMPORT_NAME":
            spec = importlib.util.find_spec(name.partition(".")[0])
            if (
                spec
                and spec.has_location
                and not _is_ours(name)
                and not str(spec.origin).startswith(_INSTALLED)
            ):
                yield importlib.import_module(spec.name), importlib.import_module(name)
        elif name in function.__globals__ and name not in _INCIDENTAL:
            yield function.__globals__[name]


@lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> list[tuple[str, str]]:
    names = [
        (instruction.opname, instruction.argval)
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME")
    ]
    return names + [
        name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names_in(inner)
    ]
