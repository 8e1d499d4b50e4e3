"""Makes the files that a scenario names absolute. Its tables are not checked yet, and may be amiss."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tailtwin.model.languages import language_of, split_handler
from tailtwin.model.logbook import names_code
from tailtwin.model.schema import plain


def with_anchored_policies(policies: Mapping[str, Any]) -> dict[str, Any]:
    tables = {"policies": plain(dict(policies))}
    anchor_paths(tables, [Path.cwd()])
    return tables["policies"]


def anchor_paths(tables: dict[str, Any], folders: list[Path]) -> None:
    """Each file is taken from the first of `folders` that has it."""

    def anchor(table: Any, key: str, is_code: bool) -> None:
        if isinstance(table, dict) and isinstance(written := table.get(key), str):
            file, colon, name = written.rpartition(":") if is_code else (written, "", "")
            if not is_code or file.endswith(".py"):
                table[key] = _place_of(file, folders) + colon + name

    anchor(tables, "tape", is_code=False)
    for table in (tables.get("load"), tables.get("platform")):
        anchor(table, "file", is_code=False)
    if isinstance(logbook := tables.get("logbook"), dict):
        anchor(logbook, "dir", is_code=False)
        anchor(logbook, "database", is_code=names_code(str(logbook.get("database"))))
    for function in _tables_in(tables.get("functions")):
        if "handler" in function:
            function["handler"] = _anchored_handler(function["handler"], folders)
        allowance = function.get("sandbox")
        if isinstance(allowance, dict) and isinstance(files := allowance.get("files"), list):
            allowance["files"] = [
                _place_of(file, folders) if isinstance(file, str) else file for file in files
            ]
    swaps = tables["swaps"] if isinstance(tables.get("swaps"), list) else []
    for policies in [owner.get("policies") for owner in (tables, *_tables_in(tables.get("groups")))] + swaps:
        for kind, policy in policies.items() if isinstance(policies, dict) else ():
            anchor(policies, kind, is_code=True)
            anchor(policy, "use", is_code=True)
            if kind == "threading":
                anchor(policy, "table", is_code=False)


def _anchored_handler(handler: Any, folders: list[Path]) -> Any:
    if isinstance(handler, list) and handler and isinstance(handler[0], str):
        return [_anchored_handler(handler[0], folders), *handler[1:]]
    if not isinstance(handler, str):
        return handler
    home, language = split_handler(handler)[0], language_of(handler)
    place = _place_of(home, folders)
    is_module = language == "Python" and not home.endswith(".py")
    is_on_path = language == "program" and "/" not in home and not os.path.isfile(place)  # noqa: PTH113
    return handler if is_module or is_on_path else place + handler[len(home) :]


def _place_of(file: str, folders: list[Path]) -> str:
    places = [os.path.normpath(folder / file) for folder in folders]
    return next(filter(os.path.exists, places), places[0])


def _tables_in(parent: Any) -> list[dict[str, Any]]:
    return [table for table in parent.values() if isinstance(table, dict)] if isinstance(parent, dict) else []
