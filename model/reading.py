"""From a file, a name, a dict or a `Scenario`, and some overrides, to a checked scenario."""

import os
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tailtwin.model.anchoring import anchor_paths
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.files import read_toml
from tailtwin.model.func_config import GRPC_PREFIX, is_func_config, read_func_config, with_methods_written_out
from tailtwin.model.load import Load, keys_unread_by
from tailtwin.model.result import read_result
from tailtwin.model.routines import with_routines_written_out
from tailtwin.model.runtime import Runtime
from tailtwin.model.scenario import Policies, Scenario
from tailtwin.model.schema import convert, plain
from tailtwin.model.tables import key_parts, merged, set_key

SHIPPED = Path(__file__).with_name("scenarios")
MAX_LAYERS = 16
_PLATFORM_SOURCES = ("preset", "file")  # Each says where the figures come from, and so replaces the other.
_TABLE_OF_KEY = {
    key: name
    for name, table in (("runtime", Runtime), ("load", Load), ("policies", Policies))
    for key in table.__struct_fields__
    if key not in Scenario.__struct_fields__
}
_TRACE_ENDINGS = {".binpb", ".csv", ".gz", ".jsonl", ".parquet", ".pb", ".tar", ".tgz", ".zst"}
_IN_JSON_TRACES = re.compile(rb'"(trace_?id|resource_?spans|batches)"\s*:', re.IGNORECASE)

Source = str | os.PathLike[str] | Mapping[str, Any] | Scenario
Settings = Mapping[str, Any]


def load_scenario(source: Source, set: Settings | None = None) -> Scenario:
    """Read and check a scenario. `set` maps dotted keys to values, as `--set` does."""
    return deploy(source, set).scenario


def deploy(source: Source, settings: Settings | None = None) -> Deployment:
    with inside(name_of(source)):
        return Deployment(_checked(*read_tables(source), settings or {}))


def redeploy(deployment: Deployment, settings: Settings) -> Deployment:
    """With further settings. It shares the functions that it leaves be, the bulk of a large scenario."""
    scenario = deployment.scenario
    if (names := _functions_set(settings, scenario.functions)) is None:
        return deploy(scenario, settings)
    tables = plain(replace(scenario, functions={name: scenario.functions[name] for name in names}))
    return _sharing(deployment, _checked(tables, Path.cwd(), settings))


class Variants:
    """One scenario under many settings. It is read once, and they share its functions as in `redeploy`."""

    def __init__(self, source: Source) -> None:
        self._name = name_of(source)
        self._first: tuple[Deployment, list[str]] | None = None  # and the functions that its settings changed
        with inside(self._name):
            self._tables, self._folder = read_tables(source)

    def deploy(self, settings: Settings) -> Deployment:
        functions = self._tables.get("functions")
        with inside(self._name):
            names = _functions_set(settings, functions) if isinstance(functions, dict) else None
            if names is None or self._first is None:
                deployment = Deployment(_checked(plain(self._tables), self._folder, settings))
                self._first = self._first if names is None else (deployment, names)
                return deployment
            first, changed = self._first
            own = {name: self._tables["functions"][name] for name in changed + names}
            return _sharing(first, _checked(plain(self._tables | {"functions": own}), self._folder, settings))


def _checked(tables: dict[str, Any], folder: Path, settings: Settings) -> Scenario:
    for key, value in settings.items():
        with inside(key):
            _override(tables, key_parts(key), plain(value))
    anchor_paths(tables, [Path.cwd(), folder])
    tables = with_routines_written_out(_with_application(tables, Path.cwd()))
    if stray := next((key for key in tables if key in _TABLE_OF_KEY), None):
        raise InputError(f"unknown key {stray!r}; did you mean '{_TABLE_OF_KEY[stray]}.{stray}'?")
    return convert(with_methods_written_out(tables), Scenario)


def _sharing(like: Deployment, scenario: Scenario) -> Deployment:
    """`scenario` has only those of its functions that may differ from `like`'s."""
    shared = like.scenario.functions
    if all(function == shared[name] for name, function in scenario.functions.items()):
        return Deployment(replace(scenario, functions=shared), like)
    return Deployment(replace(scenario, functions=shared | scenario.functions))


def _functions_set(settings: Settings, functions: Container[str]) -> list[str] | None:
    """The functions that the settings reach into. `None` if they may add, remove or change others too."""
    names = []
    for table, *inner in map(key_parts, settings):
        name = inner[0] if table == "functions" and inner[1:] else None
        if name is not None and name in functions and not name.startswith(GRPC_PREFIX):
            names.append(name)
        elif table in ("functions", "routines", "application"):
            return None
    return names


def read_tables(source: Source) -> tuple[dict[str, Any], Path]:
    """A scenario's tables, unchecked, and the folder in which the files that it names are sought."""
    if isinstance(source, Scenario | Mapping):
        tables, folder = plain(source if isinstance(source, Scenario) else dict(source)), Path.cwd()
    else:
        path = _find(source)
        tables, folder = _read(path), path.parent
    return _with_application(tables, folder), folder


def name_of(source: Source) -> str:
    """What to call a scenario in a message; nothing, unless it came from a file."""
    return "" if isinstance(source, Scenario | Mapping) else os.fspath(source)


def _find(source: str | os.PathLike[str]) -> Path:
    path = Path(source)
    if os.path.isfile(path) or path.suffix or path.name != os.fspath(source):  # noqa: PTH113 (never raises)
        return path.absolute()
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.toml"))}
    if path.name not in shipped:
        raise InputError(
            f"there is no such file, and it is an {unknown('shipped scenario', path.name, shipped)}"
        )
    return shipped[path.name]


def _read(path: Path) -> dict[str, Any]:
    try:
        if is_func_config(path):
            return read_func_config(path)
        return plain(read_result(path).scenario if path.suffix.lower() == ".json" else read_toml(path))
    except InputError:
        if _looks_like_traces(path):
            raise InputError("is not a scenario; if it holds traces, `tailtwin import` makes one") from None
        raise


def _looks_like_traces(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (never raises)
        return False
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in _TRACE_ENDINGS
    with path.open("rb") as file:
        return bool(_IN_JSON_TRACES.search(file.read(4096)))


def _with_application(tables: dict[str, Any], folder: Path, above: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Lay the scenario over the file that its `application` names."""
    anchor_paths(tables, [folder])
    if "application" not in tables:
        return tables
    name = str(tables.pop("application"))
    with inside(f"application: {name}"):
        path = _find(folder / name if Path(name).suffix else name)
        if path.resolve() in above or len(above) == MAX_LAYERS:
            raise InputError(f"the files name each other in a circle, or over {MAX_LAYERS} deep")
        application = _with_application(_read(path), path.parent, (*above, path.resolve()))
    return _laid_over(application, tables)


def _laid_over(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Arrivals, a mix and a policy are each replaced whole: the keys of one make no sense in another."""

    def both(key: str) -> tuple[dict[str, Any], dict[str, Any]]:
        below, above = base.get(key), over.get(key)
        return (below, above) if isinstance(below, dict) and isinstance(above, dict) else ({}, {})

    below, above = both("load")
    for key in list(below):
        if ("mix" if key == "mix" else "arrivals") in above:
            del below[key]
    below, above = both("platform")
    for key in _PLATFORM_SOURCES if above.keys() & _PLATFORM_SOURCES else ():
        below.pop(key, None)
    below, above = both("policies")
    for kind in below.keys() & above.keys():
        if not isinstance(above[kind], dict) or "use" in above[kind]:
            del below[kind]
        elif not isinstance(below[kind], dict):  # Parameters alone go to the policy that is there.
            below[kind] = {"use": below[kind]}
    return merged(base, over)


def _override(tables: dict[str, Any], parts: list[str], value: Any) -> None:
    if parts in [["platform", key] for key in _PLATFORM_SOURCES]:
        for key in _PLATFORM_SOURCES:
            set_key(tables, ["platform", key], None)
    if parts == ["load", "arrivals"]:
        for key in keys_unread_by(value or Load().arrivals):
            set_key(tables, ["load", key], None)
    set_key(tables, parts, value)
