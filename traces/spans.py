"""The span table: what every reader yields, and all that the later stages know of a format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tailtwin.model.errors import InputError

Column = NDArray[np.int64]
Flags = NDArray[np.bool_]

BLANK = 0  # the code of the empty text: no parent, or no name
NO_TIME = -(2**62)
_TEXT_COLUMNS = ("trace", "span_id", "parent_id", "service", "operation")


class NoSpans(InputError):
    """A file that holds no spans that we read, as opposed to a damaged one. A folder may have such files."""


class Kind(IntEnum):
    NONE = 0
    INTERNAL = 1
    SERVER = 2
    CLIENT = 3
    PRODUCER = 4
    CONSUMER = 5


class Codes(dict[str, int]):
    """Numbers texts in the order in which they are first asked for."""

    def __init__(self) -> None:
        super().__init__({"": BLANK})

    def __missing__(self, text: str) -> int:
        code = self[text] = len(self)
        return code

    def of(self, texts: Iterable[str]) -> Column:
        return np.fromiter(map(self.__getitem__, texts), np.int64)


def plain_id(written: str) -> str:
    """One spelling for an id, whatever its case and padding. An id of all zeros is blank."""
    return written.lower().lstrip("0")


def low_64_bits(trace_id: str) -> str:
    """What is left of a trace id that has passed through a 64-bit tracer."""
    return plain_id(trace_id[-16:])


@dataclass(frozen=True)
class SpanTable:
    """One row for each record, as it was stored. Ids and names are indexes into `texts`."""

    texts: list[str]
    trace: Column
    span_id: Column
    parent_id: Column
    service: Column
    operation: Column
    kind: Column
    follows: Flags  # the record says that its parent does not wait for it
    start_ns: Column  # or NO_TIME
    duration_ns: Column  # or NO_TIME; negative if it ends before it starts

    def __len__(self) -> int:
        return len(self.trace)

    def take(self, rows: Column) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def count_traces(self) -> int:
        return len(np.unique(self.trace))

    def count_services(self) -> int:
        return int(np.count_nonzero(np.unique(self.service) != BLANK))


_COLUMNS = [field.name for field in fields(SpanTable) if field.name != "texts"]


def joined(tables: Sequence[SpanTable]) -> SpanTable:
    codes = Codes()
    parts: dict[str, list[Any]] = {name: [] for name in _COLUMNS}
    for table in tables:
        recoded = codes.of(table.texts)
        for name, columns in parts.items():
            column = getattr(table, name)
            columns.append(recoded[column] if name in _TEXT_COLUMNS else column)
    return SpanTable(list(codes), **{name: np.concatenate(columns) for name, columns in parts.items()})
