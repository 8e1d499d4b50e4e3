"""Gets a scenario's files to whoever runs it: policies, handlers, the modules beside them, and data.

A worker that sees the same files uses them where they are. One on another host, or one that finds them
edited since the sweep began, asks for their contents and runs from a private copy.
"""

import importlib
import os
import sys
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from msgspec.json import encode
from msgspec.structs import replace

from tailtwin.explore.fingerprints import file_digest, named_code, own_file
from tailtwin.model.scenario import Scenario
from tailtwin.model.schema import convert, plain
from tailtwin.model.usercode import load_named

_lock = threading.Lock()  # A worker may have several threads.
_loaded: dict[str, tuple[str, str]] = {}  # by each file's path at home: its digest, and where it is here


class FilesNeeded(Exception):
    """The worker lacks some of a manifest's files."""


class Manifest(NamedTuple):
    digests: dict[str, str]  # by absolute path
    import_roots: list[str]
    folder: str  # that relative paths start from

    @property
    def is_in_place(self) -> bool:
        return all(file_digest(file) == digest for file, digest in self.digests.items())


class Packer:
    """Keeps each file as it was when the sweep first met it."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._contents: dict[str, bytes] = {}
        self._modules_seen, self._module_files = 0, list[str]()

    def manifest(self, tables: dict[str, Any]) -> Manifest:
        files = [os.path.abspath(file) for file in _files_named(tables)]  # noqa: PTH100
        roots = []
        if any(named_code(tables)):
            files += self._own_modules()
            folders = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100
            roots = [root for root in folders if any(file.startswith(root + os.sep) for file in files)]
        for file in files:
            if file not in self._digests and (digest := file_digest(file)):
                self._digests[file], self._contents[file] = digest, Path(file).read_bytes()
        return Manifest(
            {file: self._digests[file] for file in files if file in self._digests}, roots, str(Path.cwd())
        )

    def contents(self, manifest: Manifest) -> dict[str, bytes]:
        return {file: self._contents[file] for file in manifest.digests}

    def _own_modules(self) -> list[str]:
        if self._modules_seen != len(sys.modules):
            self._modules_seen = len(sys.modules)
            self._module_files = sorted(set(filter(None, map(own_file, list(sys.modules.values())))))
        return self._module_files


def outline(scenario: Scenario) -> dict[str, Any]:
    """Its plain tables, with each function's steps as bytes: they are the bulk, and name no file or code."""
    functions = {
        name: function if function.steps is None else replace(function, steps=encode(function.steps))
        for name, function in scenario.functions.items()
    }
    return plain(replace(scenario, functions=functions))


def unpack(manifest: Manifest, contents: dict[str, bytes] | None, at_home: bool) -> str:
    """Make a manifest's files ready to load, and return the prefix that their paths have here."""
    with _lock:
        prefix = ""
        if not manifest.is_in_place:
            prefix = _private_folder().name
            for file, digest in manifest.digests.items():
                if file_digest(prefix + file) != digest:
                    if contents is None:
                        raise FilesNeeded
                    Path(prefix + file).parent.mkdir(parents=True, exist_ok=True)
                    Path(prefix + file).write_bytes(contents[file])
        if not at_home:
            _forget_edited({file: (digest, prefix + file) for file, digest in manifest.digests.items()})
            roots = [prefix + root for root in manifest.import_roots]
            sys.path[:] = [*roots, *(folder for folder in sys.path if folder not in roots)]
        return prefix


def relocated(scenario: Scenario, manifest: Manifest, prefix: str) -> Scenario:
    """With each file named as it is here, and the code that it names loaded."""

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(moved, value))
        if isinstance(value, str) and (file := _file_of(value)) and value not in scenario.functions:
            path = os.path.normpath(Path(manifest.folder, file))
            if path in manifest.digests:
                return prefix + path + value.removeprefix(file)
        return value

    at_home = outline(scenario)
    tables = moved(at_home)
    with _lock:
        for _, given in named_code(tables):
            use = given["use"] if isinstance(given, dict) else given
            if isinstance(use, str):
                load_named(use)
    return scenario if tables == at_home else convert(moved(plain(scenario)), Scenario)


def _forget_edited(files: dict[str, tuple[str, str]]) -> None:
    """A worker that outlives a sweep must not run the modules of the last one."""
    if any(_loaded.get(file, state) != state for file, state in files.items()):
        stale = {place for _, place in _loaded.values()}
        for name, module in list(sys.modules.items()):
            if name not in ("__main__", "__mp_main__") and own_file(module) in stale:
                del sys.modules[name]
        _loaded.clear()
    if files.keys() - _loaded.keys():
        importlib.invalidate_caches()
    _loaded.update(files)


@cache
def _private_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="tailtwin-")


def _file_of(text: str) -> str | None:
    """The part of a value that may name a file."""
    code, _, _ = text.rpartition(":")
    return code if code.endswith(".py") else text if "." in text or os.sep in text else None


def _files_named(tables: dict[str, Any]) -> Iterator[str]:
    def strings(value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from strings(item)

    for text in set(strings(tables)) - tables["functions"].keys():
        if (file := _file_of(text)) and os.path.isfile(file):  # noqa: PTH113 (never raises)
            yield file
