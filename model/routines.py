"""Named lists of steps: `{ do = "redis" }` stands for the steps of `routines.redis`."""

from typing import Any

from tailtwin.model.application import Step
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.schema import MAX_DEPTH, convert

MAX_STEPS = 100_000


def with_routines_written_out(tables: dict[str, Any]) -> dict[str, Any]:
    if "routines" not in tables:
        return tables
    tables = dict(tables)
    routines = tables.pop("routines")
    if not isinstance(routines, dict):
        raise InputError('routines: expected a table, such as redis = [{ wait = "200us" }]')
    writer = _Writer(routines)
    for name, steps in routines.items():
        # Checked by themselves, so that a message names the place where the fault was written.
        if not isinstance(steps, list):
            raise InputError(f"routines.{name}: expected a list of steps")
        for index, step in enumerate(steps):
            with inside(f"routines.{name}[{index}]"):
                written = writer.written_out([step], (name,))
            if not (isinstance(step, dict) and "do" in step):
                convert(written[0], Step, f"routines.{name}[{index}]")
    if isinstance(tables.get("functions"), dict):
        for name, function in tables["functions"].items():
            with inside(f"functions.{name}"):
                tables["functions"][name] = writer.written_out(function, ())
    return tables


class _Writer:
    def __init__(self, routines: dict[str, Any]) -> None:
        self._routines = routines
        self._steps = 0

    def written_out(self, value: Any, within: tuple[str, ...], depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise InputError(f"with its routines, it is nested past the limit of {MAX_DEPTH}")
        if isinstance(value, dict):
            return {key: self.written_out(item, within, depth + 1) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        items = []
        for item in value:
            if isinstance(item, dict) and "do" in item:
                items += self._steps_for(item, within, depth)
            else:
                items.append(self.written_out(item, within, depth + 1))
        return items

    def _steps_for(self, step: dict[str, Any], within: tuple[str, ...], depth: int) -> Any:
        name, others = step["do"], {key: value for key, value in step.items() if key != "do"}
        if not isinstance(name, str) or not isinstance(self._routines.get(name), list):
            raise unknown("routine", name, self._routines)
        if name in within:
            raise InputError(f"the routines {' -> '.join([*within, name])} never end")
        if stray := sorted(others.keys() - {"repeat", "chance", "together"}):
            raise InputError(f"do takes only repeat, together and chance beside it, not {stray[0]}")
        self._steps += len(self._routines[name]) + 1
        if self._steps > MAX_STEPS:
            raise InputError(f"the routines come to over {MAX_STEPS:,} steps when written out")
        steps = self.written_out(self._routines[name], (*within, name), depth + 1)
        return [{"repeat": 1, "steps": steps} | others] if others else steps
