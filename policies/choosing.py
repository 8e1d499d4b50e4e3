"""From what a scenario says to an instance of a policy, and back."""

import ast
import copy
import inspect
import sys
from functools import cache
from pathlib import Path
from typing import Any

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, PolicyError, inside, unknown
from tailtwin.model.platform import without_file
from tailtwin.model.scenario import Scenario
from tailtwin.model.schema import plain
from tailtwin.model.usercode import load_named, own_traceback, reference_to
from tailtwin.policies import BUILT_IN, INTERFACES, Policy
from tailtwin.policies.static_threading import STATIC
from tailtwin.policies.thread_models import is_threads_name, threads_named

_NAME_OF = {policy: name for policies in BUILT_IN.values() for name, policy in policies.items()}


def new_policy(kind: str, chosen: Any) -> Any:
    """A fresh instance, from a name, a class, an instance, or a table of `use` and parameters."""
    parameters = dict(chosen) if isinstance(chosen, dict) else {"use": chosen}
    use = parameters.pop("use")
    with inside(f"policies.{kind}"):
        parameters = _sizes_in(kind, use) | parameters
        found = _named(kind, use) if isinstance(use, str) else use
        policy = found if isinstance(found, type) else type(found)
        if not issubclass(policy, INTERFACES[kind]):
            raise InputError(f"{use!r} is not a subclass of tailtwin.policies.{INTERFACES[kind].__name__}")
        _check_methods(policy, INTERFACES[kind])
        if found is policy:
            _check_parameters(policy, parameters)
        elif parameters:
            raise InputError(
                f"{', '.join(parameters)} cannot be given to a policy that is already constructed"
            )
        try:
            return policy(**parameters) if found is policy else copy.deepcopy(found)
        except InputError:
            raise
        except Exception as error:
            if policy in _NAME_OF:  # Only its parameters can be at fault.
                raise InputError(str(error)) from None
            raise PolicyError(
                f"the policy {policy.__name__} could not be made:\n{own_traceback(error)}"
            ) from error


def loaded(kind: str, chosen: Any, source: str | None = None) -> Any:
    """The same choice, with its class in place of a name, so that no file is read again."""
    table = chosen if isinstance(chosen, dict) else {"use": chosen}
    with inside(f"policies.{kind}"):
        if not isinstance(use := table["use"], str):
            return chosen
        return _sizes_in(kind, use) | table | {"use": _named(kind, use, source)}


def is_built_in(policy: Policy) -> bool:
    return type(policy) in _NAME_OF


def check_policies(deployment: Deployment) -> None:
    """Raise what making its policies would."""
    new_policy("balancer", deployment.balancer)
    new_policy("cut", deployment.cut)
    for group in deployment.groups:
        for kind, chosen in group.policies.items():
            new_policy(kind, chosen)
    for swap in deployment.scenario.swaps:
        for kind, chosen in swap.by_kind.items():
            new_policy(kind, chosen)


def as_written(chosen: Any) -> Any:
    """A policy or its class as a scenario file would name it."""
    if isinstance(chosen, type):
        return _NAME_OF.get(chosen) or reference_to(chosen)
    named = named_parameters(chosen)
    return {"use": as_written(type(chosen)), **named} if named else as_written(type(chosen))


def named_parameters(policy: Policy) -> dict[str, Any]:
    positional, named = policy.parameters
    return dict(zip(parameters_of(type(policy)), positional, strict=False)) | named


def name_of_policy(chosen: Any) -> str:
    """As a scenario would name it, without its parameters."""
    use = written(chosen)
    return name_of_policy(use["use"]) if isinstance(use, dict) else str(use)


def _sizes_in(kind: str, use: Any) -> dict[str, int]:
    """The parameters that a name such as SDB1-50 gives."""
    is_sized = kind == "threading" and isinstance(use, str) and is_threads_name(use)
    return threads_named(use).sizes if is_sized else {}


def _named(kind: str, name: str, source: str | None = None) -> Any:
    if ":" in name or name.endswith(".py"):
        return load_named(name, source)
    if kind == "threading" and is_threads_name(name):
        return STATIC[threads_named(name).model]
    spelled = name.strip().casefold().replace("_", "-")
    if spelled not in BUILT_IN[kind]:
        raise unknown(f"{kind} policy", name, BUILT_IN[kind])
    return BUILT_IN[kind][spelled]


def parameters_of(policy: type[Policy]) -> dict[str, inspect.Parameter]:
    if policy.__init__ is object.__init__:
        return {}
    compiled = getattr(policy.__init__, "__objclass__", None)
    return dict(
        list(inspect.signature(_source_init(compiled) if compiled else policy.__init__).parameters.items())[
            1:
        ]
    )


@cache
def _source_init(compiled: type) -> Any:
    """A compiled constructor keeps no signature, but its source lies beside it."""
    module = sys.modules[compiled.__module__]
    source = Path(str(module.__file__)).with_name(f"{compiled.__module__.rpartition('.')[2]}.py")
    definition: Any = ast.parse(source.read_bytes())
    for name in (compiled.__name__, "__init__"):
        definition = next(node for node in definition.body if getattr(node, "name", None) == name)
    names = dict(vars(module))
    exec(f"from __future__ import annotations\ndef __init__({ast.unparse(definition.args)}): ...", names)
    return names["__init__"]


def _check_methods(policy: type[Policy], interface: type[Policy]) -> None:
    """A class that overrides nothing runs as the default does, so a misspelt method would go unnoticed."""
    if policy.__bases__ != (interface,) or policy in _NAME_OF:
        return
    own = [name for name in vars(policy) if not name.startswith("_")]
    methods = [name for name in own if inspect.isfunction(vars(policy)[name])]
    if methods and not any(hasattr(interface, name) for name in own):
        asked = [name for name, member in vars(interface).items() if name[0] != "_" and callable(member)]
        asked += [name for name in vars(Policy) if name.startswith("on_")]
        raise InputError(f"{policy.__name__} would never be asked: {unknown('method', methods[0], asked)}")


def _check_parameters(policy: type[Policy], given: dict[str, Any]) -> None:
    known = parameters_of(policy)
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in known.values()):
        for name in given:
            if name not in known:
                raise unknown("parameter", name, known)


def scenario_as_written(scenario: Scenario) -> dict[str, Any]:
    """Plain tables that stand alone: objects by their names, and the platform's file inlined."""
    tables = plain(scenario)
    functions = tables.pop("functions")  # They are many, and only their handlers can be objects.
    for function in functions.values():
        if "handler" in function:
            function["handler"] = written(function["handler"])
    whole = {"functions": functions, "platform": without_file(scenario.platform)}
    return {"seed": scenario.seed} | written(tables) | whole


def written(value: Any) -> Any:
    """A value that JSON can hold."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Policy) or (isinstance(value, type) and issubclass(value, Policy)):
        return written(as_written(value))
    if isinstance(value, dict):
        return {str(key): written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(written, value))
    return reference_to(value) if hasattr(value, "__qualname__") else repr(value)
