"""Nightcore's `func_config.json`, and its way of naming gRPC services, as the tables of a scenario."""

import glob
from pathlib import Path
from typing import Annotated, Any

import msgspec

from tailtwin.model.errors import InputError
from tailtwin.model.files import read_text

GRPC_PREFIX = "grpc:"


class _Entry(msgspec.Struct, rename="camel"):
    """`funcId` is of no use: functions are called by name."""

    func_name: Annotated[str, msgspec.Meta(min_length=1)]
    min_workers: int = -1
    max_workers: int = -1
    allow_http_get: bool = False
    qs_as_input: bool = False
    grpc_methods: list[str] | None = None


def is_func_config(path: Path) -> bool:
    """It is a list, where a saved result is a table."""
    is_json = path.suffix.lower() == ".json"
    return is_json and (path.stem == "func_config" or read_text(path).lstrip().startswith("["))


def read_func_config(path: Path) -> dict[str, Any]:
    """The file names no code, so a function `Foo` gets the `libfoo.so` beside it, unless it is told."""
    try:
        entries = msgspec.json.decode(read_text(path), type=list[_Entry])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"is not a valid func_config.json: {error}") from None
    libraries = {name.lower(): name for name in glob.glob("lib*.so", root_dir=path.parent)}  # noqa: PTH207
    functions: dict[str, Any] = {}
    for entry in entries:
        if entry.func_name in functions:
            raise InputError(f"has the function {entry.func_name!r} twice")
        library = f"lib{entry.func_name.removeprefix(GRPC_PREFIX)}.so".lower()
        bounds = {"min": entry.min_workers, "max": entry.max_workers}
        keys = {
            "handler": libraries.get(library, library),
            "workers": {key: count for key, count in bounds.items() if count != -1},
            "http_get": entry.allow_http_get,
            "query_as_input": entry.qs_as_input,
            "methods": entry.grpc_methods,
        }
        functions[entry.func_name] = {key: value for key, value in keys.items() if value}
    firsts = [_first_function(*named) for named in functions.items()][:1]
    return {"functions": functions, "load": {"mix": dict.fromkeys(firsts, 1)}}


def with_methods_written_out(tables: dict[str, Any]) -> dict[str, Any]:
    """Each of the `methods` of `grpc:Service` is a function `grpc:Service/Method`, and they share a pool."""
    if not isinstance(tables.get("functions"), dict):
        return tables
    functions: dict[str, Any] = {}
    for name, function in tables["functions"].items():
        if not (isinstance(function, dict) and "methods" in function):
            functions[name] = functions.get(name, {}) | function if isinstance(function, dict) else function
            continue
        methods, shared = function["methods"], {key: function[key] for key in function if key != "methods"}
        if not name.startswith(GRPC_PREFIX):
            raise InputError(f'functions.{name}.methods: only a function named "grpc:<service>" has them')
        if not (isinstance(methods, list) and methods and all(isinstance(one, str) for one in methods)):
            raise InputError(f'functions.{name}.methods: expected a list of names, such as ["SayHello"]')
        for method in methods:
            own = functions.get(f"{name}/{method}")
            functions[f"{name}/{method}"] = (
                {"service": name} | shared | (own if isinstance(own, dict) else {})
            )
    return tables | {"functions": functions}


def _first_function(name: str, function: dict[str, Any]) -> str:
    return f"{name}/{function['methods'][0]}" if "methods" in function else name
