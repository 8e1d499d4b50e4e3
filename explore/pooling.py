"""Several replications as one result: counts are totals, and every other figure is the mean."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from tailtwin.model.result import Cpu, Latency, Record, Result, ThreadingUse

_AS_IN_THE_FIRST = (
    "source",
    "rate_rps",
    "capacity_rps",
    "seed",
    "scenario",
    "version",
    "format",
    "assumptions",
    "scaling",  # Each run scales at times of its own, so the steps do not line up.
)


def pooled(results: Sequence[Result]) -> dict[str, Any]:
    """The fields of the pooled result."""
    fields = {name: [result[name] for result in results] for name in Result.__struct_fields__}
    special = {name: fields[name][0] for name in _AS_IN_THE_FIRST} | {
        "saturated": any(fields["saturated"]),
        "deadlock": next(filter(None, fields["deadlock"]), None),
        "errors": {name: text for errors in reversed(fields["errors"]) for name, text in errors.items()},
    }
    return {name: special[name] if name in special else _pool(values) for name, values in fields.items()}


def _pool(values: list[Any]) -> Any:
    values = [value for value in values if value is not None]
    if not values:
        return None
    first = values[0]
    if isinstance(first, ThreadingUse):
        return ThreadingUse.summed(values)
    if isinstance(first, dict):
        return {key: _pool([value[key] for value in values]) for key in first}
    if isinstance(first, list):  # A run that was cut short has fewer windows.
        return [_pool(list(alike)) for alike in zip(*values, strict=False)]
    if not isinstance(first, Record):
        return sum(values) if isinstance(first, int) else round(fmean(values), 6)
    record = type(first)(
        **{name: _pool([value[name] for value in values]) for name in first.__struct_fields__}
    )
    if isinstance(record, Latency):
        record.max = max((value.max for value in values if value.max is not None), default=None)
    elif isinstance(record, Cpu):
        record.cores = values[0].cores
    return record
