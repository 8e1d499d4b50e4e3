"""Reads a table with one span to a row. Its headers, or the user, say which column plays which role."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.units import MS, NS_PER_UNIT, SECOND, US
from tailtwin.traces.cells import Cells, Table, key_of
from tailtwin.traces.intake import Intake
from tailtwin.traces.spans import BLANK, KIND_OF_WORD, NO_TIME, UNKNOWN_KIND, Column, Kind, Mark
from tailtwin.traces.text_columns import ZERO_ID, ids_of
from tailtwin.traces.texts import Texts

# The keys that each role goes by, the likeliest first. Those of times may end in a unit.
ROLES = {
    "trace": ["traceid", "trace", "contexttraceid"],
    "span": ["spanid", "span", "contextspanid", "id"],
    "parent": ["parentspanid", "parentid", "parentspan", "parent", "pid"],
    "service": ["servicename", "service", "processservicename", "podname", "pod", "cmdbid"],
    "operation": ["operationname", "operation", "spanname", "name", "methodname"],
    "kind": ["spankind", "kind"],
    "start": ["starttime", "start", "starttimestamp", "timestamp"],
    "end": ["endtime", "end", "endtimestamp"],
    "duration": ["duration", "latency", "elapsedtime"],
}
_TIMES = ("start", "end", "duration")
_WORDS_OF_UNIT = {
    1: ["ns", "unixnano", "nano", "nanos", "nanoseconds"],
    US: ["us", "micros", "microseconds"],
    0: [""],
    MS: ["ms", "millis", "milliseconds"],
    SECOND: ["s", "sec", "seconds"],
}
# Layouts whose bare `duration` has a known unit: RCAEval's, Jaeger's own names, and ClickHouse's exporter.
_DURATION_UNITS = [
    ({"starttimemillis", "starttime"}, US),
    ({"operationname", "starttime", "processid"}, US),
    ({"timestamp", "spanname", "parentspanid", "servicename"}, 1),
]
_NO_PARENT_WORDS = ["root", "null", "none", "nan", "n/a", "na", "-", "-1", "\\N"]
_NO_PARENT_IDS = ids_of(pl.Series(_NO_PARENT_WORDS))
_KIND_OF_TEXT = KIND_OF_WORD | {str(kind.value): kind for kind in Kind}
_POD_ENDING = re.compile(r"(?<=.)-[^-]+-[^-]+$")  # `cart-579b9bff58-t2dbm` is a pod of `cart`.
_PLAUSIBLE_NS = (10**18 // 2, 4 * 10**18)  # since 1970: from 1985 to 2096


def could_be_spans(keys: Sequence[str], columns: Mapping[str, str]) -> bool:
    return len(_find_roles(keys, columns)) >= 3 or (
        len(keys) > 2 and any(_named(text)[0] in keys for text in columns.values())
    )


def read_span_rows(table: Table, intake: Intake) -> int:
    found = _checked_roles(table, intake.columns)
    key = {role: name for role, (name, _) in found.items()}
    spans, rows, units = intake.spans, 0, dict[str, int]()
    for cells in table.blocks(list(key.values())):
        units = units or _units(cells, table, found, intake)
        trace = cells.codes(key["trace"], spans.trace_ids)
        cells.refuse_any(trace == 0, key["trace"], "is empty, but every span needs a trace id")
        times_ns = {role: cells.amounts(key[role], unit) for role, unit in units.items()}
        span_id, parent_id = cells.ids(key["span"]), cells.ids(key["parent"])
        cells.refuse_any(span_id == BLANK, key["span"], "is empty, but every span needs an id")
        spans.extend(
            len(cells),
            trace=trace,
            span_id=span_id,
            parent_id=np.where(np.isin(parent_id, _NO_PARENT_IDS), 0, parent_id),
            service=_services(cells, key["service"], spans.names),
            operation=cells.codes(key["operation"], spans.names) if "operation" in key else 0,
            kind=cells.each(key["kind"], _kind) if "kind" in key else 0,
            marks=Mark.COARSE if all(_is_coarse(cells, key[role], units[role]) for role in units) else 0,
            start_ns=times_ns["start"],
            duration_ns=_durations_ns(times_ns),
        )
        rows += len(cells)
    # A parent of 0 means none, unless some span has that id.
    span_id, parent_id = (
        spans.columns[name][spans.count - rows : spans.count] for name in ("span_id", "parent_id")
    )
    is_zero = span_id == ZERO_ID
    parent_id[(parent_id == ZERO_ID) & (is_zero | ~is_zero.any())] = BLANK
    return rows


def _named(text: str) -> tuple[str, int]:
    """`Began:ms` as a key and a unit, which is 0 if there is none."""
    header, _, unit = text.rpartition(":")
    return (key_of(header), NS_PER_UNIT[unit]) if header and unit in NS_PER_UNIT else (key_of(text), 0)


def _find_roles(keys: Sequence[str], columns: Mapping[str, str]) -> dict[str, tuple[str, int]]:
    """The key of each role's column, and the unit that it names."""
    found = {}
    for role, names in ROLES.items():
        units = _WORDS_OF_UNIT if role in _TIMES else {0: [""]}
        candidates = [(name + word, unit) for name in names for unit in units for word in units[unit]]
        if role in columns:
            key, unit = _named(columns[role])
            last_word = re.split(r"[\W_]+", columns[role].casefold().strip(" )]"))[-1]
            candidates = [(key, unit or next((unit for unit in units if last_word in units[unit]), 0))]
        if present := [candidate for candidate in candidates if candidate[0] in keys]:
            found[role] = present[0]
    return found


def _checked_roles(table: Table, columns: Mapping[str, str]) -> dict[str, tuple[str, int]]:
    found = _find_roles(list(table.headers), columns)
    for role, text in columns.items():
        with inside(f"--column {role}"):
            if role not in ROLES:
                raise unknown("role", role, ROLES)
            if role not in found:
                raise unknown("column", text, table.headers.values())
    if "end" in found and "duration" not in columns:
        found.pop("duration", None)
    elif "duration" in found:
        found.pop("end", None)
    for role in ("trace", "span", "parent", "service", "start", "end" if "end" in found else "duration"):
        if role not in found:
            headers = ", ".join(list(table.headers.values())[:20])
            raise InputError(
                f"has no column for the {role}; give --column {role}=HEADER, with one of: {headers}"
            )
    return found


def _units(cells: Cells, table: Table, found: dict[str, tuple[str, int]], intake: Intake) -> dict[str, int]:
    """A header's own unit comes first, then the size of a time since 1970, then what the user gave."""
    units: dict[str, int] = {}
    for role in filter(found.__contains__, _TIMES):
        key, unit = found[role]
        if cells.holds_dates(key):
            unit = 1
        elif role != "duration":
            unit = unit or _unit_since_1970(cells.amounts(key, 1))
        unit = unit or NS_PER_UNIT.get(intake.time_unit or "", 0)
        if not unit and role == "duration":
            known = [unit for keys, unit in _DURATION_UNITS if keys <= table.headers.keys()]
            unit = known[0] if known else US * (units["start"] == US)
            if unit and not known:
                intake.assumptions.append(
                    "durations are in microseconds, as the starts are; --time-unit says otherwise."
                )
        if not unit:
            raise InputError(
                f"the unit of {table.headers[key]!r} is unknown; give --time-unit ns, us, ms or s"
            )
        units[role] = unit
    return units


def _unit_since_1970(numbers: Column) -> int:
    typical = int(np.median(given)) if len(given := numbers[numbers > 0]) else 0
    low, high = _PLAUSIBLE_NS
    return next((unit for unit in (1, US, MS, SECOND) if low <= typical * unit <= high), 0)


def _is_coarse(cells: Cells, key: str, unit: int) -> bool:
    return unit == MS and not (cells.amounts(key, unit).clip(0) % MS).any()


def _durations_ns(times_ns: dict[str, Column]) -> Column:
    if "duration" in times_ns:
        return times_ns["duration"]
    start_ns, end_ns = times_ns["start"], times_ns["end"]
    return np.where((start_ns == NO_TIME) | (end_ns == NO_TIME), NO_TIME, end_ns - start_ns)


def _services(cells: Cells, key: str, names: Texts) -> Column:
    if "pod" in key:
        return cells.each(key, lambda pod: names.code_of(_POD_ENDING.sub("", pod)))
    return cells.codes(key, names)


def _kind(word: str) -> int:
    return _KIND_OF_TEXT.get(word.lower().removeprefix("spankind.").removesuffix(".0"), UNKNOWN_KIND)
