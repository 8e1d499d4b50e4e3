"""A certificate: the record that some policies were predicted well, and measured no worse than others."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from tailtwin.model.errors import InputError, inside
from tailtwin.model.result import Record, read_record

FORMAT = 1
APPLICATION_TABLES = ("functions", "services", "requests")


class PolicyStamp(Record):
    name: str  # a built-in policy's, or a user's class's
    parameters: dict[str, Any]
    source: str | None  # the whole file that has the class


class Evidence(Record):
    """From one load."""

    load: dict[str, Any]
    simulated_p99_us: float
    measured_p99_us: float
    replaced_p99_us: float | None  # measured; `None` if nothing completed


class Certificate(Record, kw_only=True):
    policies: dict[str, PolicyStamp]  # by kind
    replaces: dict[str, PolicyStamp]
    application: dict[str, Any]
    application_digest: str  # which covers its handlers' files too
    runtime: dict[str, Any]
    platform: dict[str, Any]
    loads: list[Evidence]
    scaled_by: float | None
    version: str
    format: int = FORMAT

    def check_covers(self, policies: dict[str, PolicyStamp], digest: str, preset: str) -> None:
        for kind, stamp in policies.items():
            if (own := self.policies.get(kind)) is None:
                raise InputError(f"is for no {kind} policy")
            if own.name != stamp.name:
                raise InputError(f"is for {kind} = {own.name}, not {stamp.name}")
            if own.parameters != stamp.parameters:
                raise InputError(f"is for {own.name} with {own.parameters}, not with {stamp.parameters}")
            if own.source != stamp.source:
                raise InputError(f"the source of {own.name} has changed since it was validated")
        if self.application_digest != digest:
            raise InputError("is for another application than the engine's, or for other handlers")
        if self.runtime.get("preset") != preset:
            raise InputError(f"is for the preset {self.runtime.get('preset')!r}; the engine's is {preset!r}")

    def check_partners(self, kinds: Collection[str], in_use: dict[str, str]) -> None:
        """Policies that were validated as one change are certified only together."""
        for kind, own in self.policies.items():
            is_there = kind in kinds or in_use.get(kind, "").rpartition(":")[2] == own.name
            if not is_there and own != self.replaces.get(kind, own):
                raise InputError(f"was validated together with {kind} = {own.name}; swap that in too")


def load_certificate(path: str | os.PathLike[str]) -> Certificate:
    """Nothing that it names or holds is run."""
    with inside(path):
        return read_record(Path(path), Certificate, FORMAT, "a certificate")


def application_of(written: dict[str, Any]) -> dict[str, Any]:
    return {table: written[table] for table in APPLICATION_TABLES if written.get(table)}


def application_digest(written: dict[str, Any]) -> str:
    """Of a scenario as written. A handler's file counts by its content, wherever it lies."""
    application = application_of(written)
    application["functions"] = {
        name: _without_defaults(function) | {"handler": _by_content(function.get("handler"))}
        for name, function in application["functions"].items()
    }
    return hashlib.sha256(msgspec.json.encode(application, order="sorted")).hexdigest()


def _without_defaults(value: Any) -> Any:
    """Steps are copied as they were given, so they may still spell out a chance or a weight of 1."""
    if isinstance(value, dict):
        kept = [key for key in value if key not in ("chance", "weight") or value[key] != 1]
        return {key: _without_defaults(value[key]) for key in kept}
    return list(map(_without_defaults, value)) if isinstance(value, list) else value


def _by_content(handler: Any) -> Any:
    if isinstance(handler, list):  # A program's script may be any of its arguments.
        return [_by_content(word) for word in handler]
    if isinstance(handler, str):
        for file, name in (handler.rpartition(":")[::2], (handler, "")):
            if os.path.isfile(file):  # noqa: PTH113 (never raises)
                return [hashlib.sha256(Path(file).read_bytes()).hexdigest(), name]
    return handler
