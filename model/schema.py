"""From plain tables to typed ones, with errors that name the key in full.

msgspec converts. It suggests no spelling, so `_check` first walks the data beside the types, and runs the
reader that a type such as `Duration` carries. It leaves a dict's keys out of its paths: see `_blame_entry`.
"""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta
from msgspec import inspect as kinds

from tailtwin.model import distributions, units
from tailtwin.model.errors import InputError, unknown

MAX_DEPTH = 200
T = TypeVar("T")
_SCALARS = frozenset((str, int, float, bool))


def _read_by(reader: Callable[[Any], object]) -> Meta:
    return Meta(extra={"reader": reader})


# Numbers are let in so that the reader can say that the unit is missing.
Duration = Annotated[str | float, _read_by(units.nanoseconds)]
Size = Annotated[str | float, _read_by(units.size_bytes)]
Memory = Annotated[str | float, _read_by(units.memory_bytes)]
Rate = Annotated[str | int | float, _read_by(units.rate)]
Times = Annotated[str | float, _read_by(distributions.times)]
Sizes = Annotated[str | float, _read_by(distributions.sizes)]
Counts = Annotated[str | int, _read_by(distributions.counts)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=1e18)]


class Table(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, repr_omit_defaults=True):
    """A table of a scenario."""


class Bulk(Table):
    """One of very many. It holds no user's object, so msgspec can copy it, and just as it was given."""


def plain(value: Any, depth: int = 0) -> Any:
    """A deep copy with dicts for tables. Users' objects, such as policies and handlers, stay as they are."""
    if type(value) in _SCALARS:
        return value
    if depth > MAX_DEPTH:
        raise InputError(f"is nested past the limit of {MAX_DEPTH} tables and lists")
    if isinstance(value, Bulk):
        return msgspec.to_builtins(value, enc_hook=_number)
    if isinstance(value, Table):
        defaults = _defaults(type(value))
        given = msgspec.structs.asdict(value).items()
        value = {name: item for name, item in given if name not in defaults or item != defaults[name]}
    if isinstance(value, dict):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return value.item() if _is_numpy_scalar(value) else value


def _is_numpy_scalar(value: Any) -> bool:
    """Sweeps in scripts are made of these."""
    return type(value).__module__ == "numpy" and value.ndim == 0


def _number(value: Any) -> Any:
    if not _is_numpy_scalar(value):
        raise InputError(f"a step cannot hold {value!r}")
    return value.item()


@cache
def _defaults(table: type[Table]) -> dict[str, Any]:
    return {
        field.name: field.default_factory() if field.default is msgspec.NODEFAULT else field.default
        for field in msgspec.structs.fields(table)
        if not field.required
    }


def convert(data: Any, table: type[T], key: str = "") -> T:
    _check(data, _describe(table), key)
    try:
        return msgspec.convert(data, table)
    except msgspec.ValidationError as error:
        _blame_entry(data, _describe(table), key)
        raise _located(error, key) from None


_describe: Callable[[Any], kinds.Type] = cache(kinds.type_info)


def _at(key: str, error: object) -> InputError:
    return InputError(f"{key}: {error}" if key else str(error))


def _located(error: msgspec.ValidationError, key: str) -> InputError:
    cause, _, path = str(error).partition(" - at `$")
    cause = re.sub(r"\bobject\b", "table", cause[0].lower() + cause[1:]).replace(" | null", "")
    return _at((key + path.removesuffix("`")).lstrip("."), cause)


def _blame_entry(data: Any, kind: kinds.Type, key: str) -> None:
    """If the fault is in an entry of a dict of tables, such as a function, raise it under that name."""
    if isinstance(kind, kinds.StructType) and isinstance(data, dict):
        for field, entries in data.items():
            entry = getattr(_fields(kind.cls)[field], "value_type", None)
            if isinstance(entry, kinds.StructType) and isinstance(entries, dict):
                for name, item in entries.items():
                    convert(item, entry.cls, f"{key}.{field}.{name}".lstrip("."))


@cache
def _fields(table: type) -> dict[str, kinds.Type]:
    described: Any = _describe(table)
    return {field.name: field.type for field in described.fields}


def _check(data: Any, kind: kinds.Type, key: str) -> None:
    if isinstance(kind, kinds.Metadata):
        if kind.extra and isinstance(data, str | int | float):
            try:
                kind.extra["reader"](data)
            except InputError as error:
                raise _at(key, error) from None
        _check(data, kind.type, key)
    elif isinstance(kind, kinds.UnionType):
        # A union is flattened with its reader on each member, and one reading is enough.
        readers = [member for member in kind.types if isinstance(member, kinds.Metadata)]
        for member in readers[:1] + [member for member in kind.types if member not in readers]:
            _check(data, member, key)
    elif isinstance(data, float) and not math.isfinite(data):
        raise _at(key, f"{data} is not a finite number")
    elif isinstance(kind, kinds.LiteralType) and isinstance(data, str) and data not in kind.values:
        raise _at(key, unknown("value", data, map(str, kind.values)))
    elif isinstance(kind, kinds.ListType) and isinstance(data, list):
        for index, item in enumerate(data):
            _check(item, kind.item_type, f"{key}[{index}]")
    elif isinstance(kind, kinds.DictType) and isinstance(data, dict):
        for name, item in data.items():
            _check(item, kind.value_type, f"{key}.{name}")
    elif isinstance(kind, kinds.StructType) and isinstance(data, dict):
        fields = _fields(kind.cls)
        for name, item in data.items():
            if name not in fields:
                raise _at(key, unknown("key", name, fields))
            _check(item, fields[name], f"{key}.{name}".lstrip("."))
