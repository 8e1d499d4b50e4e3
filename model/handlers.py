"""The handlers that a scenario names."""

import inspect
from typing import Any

from tailtwin.model.errors import InputError, inside
from tailtwin.model.scenario import Scenario
from tailtwin.model.store import Store
from tailtwin.model.usercode import load_named


class Handlers:
    """Each function's code, by its index, and the first error of each that has raised."""

    def __init__(self, scenario: Scenario, services: set[str] | None = None) -> None:
        """Only the code of `services` is loaded; by default, all."""
        functions = scenario.functions
        self.names = list(functions)
        self.index_of = {name: index for index, name in enumerate(functions)}
        self.services = [function.service or name for name, function in functions.items()]
        self.store = Store()
        self.scales = [function.scale for function in functions.values()]
        self.code = [
            _load(name, function.handler)
            if services is None or (function.service or name) in services
            else None
            for name, function in functions.items()
        ]
        self.errors: dict[str, str] = {}


def _load(name: str, handler: Any) -> Any:
    with inside(f"functions.{name}.handler"):
        code = load_named(handler) if isinstance(handler, str) else handler
        if handler is not None:
            try:
                inspect.signature(code).bind("ctx", b"")
            except (TypeError, ValueError):
                raise InputError(f"{handler!r} must be a function that takes (ctx, payload)") from None
        return code
