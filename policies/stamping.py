"""What tells one policy from another in a certificate. A policy's file is read, and not run."""

import importlib.util
import inspect
import tokenize
from typing import Any

from tailtwin.model.certificate import PolicyStamp
from tailtwin.model.errors import InputError
from tailtwin.policies.choosing import new_policy, written


def stamp_of(kind: str, chosen: Any) -> PolicyStamp:
    table = _as_table(written(chosen))
    home, _, name = str(table.pop("use")).rpartition(":")
    if not home:
        table = _as_table(written(new_policy(kind, chosen)))
        return PolicyStamp(table.pop("use"), table, None)
    try:
        return PolicyStamp(name, table, _source(home, _as_table(chosen)["use"]))
    except (OSError, ImportError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"{home}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _as_table(chosen: Any) -> dict[str, Any]:
    table = dict(chosen) if isinstance(chosen, dict) else {"use": chosen}
    if "use" not in table:
        raise InputError("a policy's table needs `use`, which names the policy")
    return _as_table(table.pop("use")) | table if isinstance(table["use"], dict) else table


def _source(home: str, use: Any) -> str:
    if not home.endswith(".py"):
        if home == "__main__":  # A notebook has no file.
            return inspect.getsource(use if isinstance(use, type) else type(use))
        if (spec := importlib.util.find_spec(home)) is None or spec.origin is None:
            raise ImportError("there is no such module; a file is named with its .py")
        home = spec.origin
    with tokenize.open(home) as file:
        return file.read()
