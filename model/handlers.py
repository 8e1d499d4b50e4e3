"""The handlers that a scenario names."""

import inspect
from typing import Any

from tailtwin.model.application import Function
from tailtwin.model.errors import InputError, inside
from tailtwin.model.languages import language_of
from tailtwin.model.scenario import Scenario
from tailtwin.model.store import Store
from tailtwin.model.usercode import load_named


class Handlers:
    """Each function's code, by its index, and the first error of each that has raised."""

    def __init__(self, scenario: Scenario, services: set[str] | None = None, live: bool = False) -> None:
        """Only the Python of `services` is loaded; by default, of all."""
        functions = scenario.functions
        self.names = list(functions)
        self.index_of = {name: index for index, name in enumerate(functions)}
        self.services = list(scenario.service_of.values())
        self.store = Store()
        self.scales = [function.scale for function in functions.values()]
        self.code = [
            _load(name, function, live) if services is None or service in services else None
            for (name, function), service in zip(functions.items(), self.services, strict=True)
        ]
        self.errors: dict[str, str] = {}


def _load(name: str, function: Function, live: bool) -> Any:
    handler, language = function.handler, language_of(function.handler)
    if language != "Python" if live else function.steps is not None:
        return None
    with inside(f"functions.{name}.handler"):
        if language != "Python":
            raise InputError(
                f"the simulator runs only Python handlers, not {handler!r}; give the function steps too. "
                "`measure` needs none if load.rate is a number"
            )
        code = load_named(handler) if isinstance(handler, str) else handler
        if handler is not None:
            try:
                inspect.signature(code).bind("ctx", b"")
            except (TypeError, ValueError):
                raise InputError(f"{handler!r} must be a function that takes (ctx, payload)") from None
        return code
