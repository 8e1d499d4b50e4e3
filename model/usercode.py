"""Finding the policies and handlers that a scenario names."""

import hashlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from tailtwin.model.errors import InputError, unknown


def load_named(reference: str, source: str | None = None) -> Any:
    """What `file.py:name` or `module:name` stands for. A `source` is run in place of its file's text."""
    home, _, name = reference.rpartition(":")
    if not home or not name:
        raise InputError(f'{reference!r} should be written as "file.py:name" or "module:name"')
    try:
        found: Any = _module_at(home, source)
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == home.partition(".")[0]:
            raise InputError(f"there is no module {home!r}; a file is named with its .py") from None
        raise InputError(f"{home} failed to load:\n{own_traceback(error)}") from None
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(f"{home}: {unknown('name', part, (key for key in dir(found) if key[0] != '_'))}")
        found = getattr(found, part)
    return found


def reference_to(target: Any) -> str:
    """The name under which `load_named` would find a class or a function again."""
    scope = getattr(target, "__globals__", {})  # A function that was sent by value has no other module.
    if scope.get("__name__") != target.__module__:
        scope = getattr(sys.modules.get(target.__module__), "__dict__", {})
    file = str(scope.get("__file__"))
    home = file if file.endswith(".py") and not scope.get("__package__") else target.__module__
    return f"{home}:{target.__qualname__}"


def _module_at(home: str, source: str | None) -> ModuleType:
    if home.endswith(".py"):
        return _run_file(Path(home), source)
    if source is not None and (spec := importlib.util.find_spec(home)):
        return _run_file(Path(str(spec.origin)), source, spec.parent)
    return importlib.import_module(home)


def _run_file(path: Path, text: str | None, package: str | None = None) -> ModuleType:
    """Run a file once for each content that it has had, so that an edit is never missed."""
    try:
        source = path.read_bytes() if text is None else text.encode()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    name = f"{path.stem}_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}".replace(".", "_")
    if name not in sys.modules:
        if not package and str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # It may import its neighbours.
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = str(path), package
        try:
            exec(compile(text or source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def own_traceback(error: BaseException) -> str:
    """An exception's traceback from the first frame that is the user's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(("tailtwin.", "importlib")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
