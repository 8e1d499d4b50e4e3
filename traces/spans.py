"""The span table: what every reader yields, and all that the later stages know of a format."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailtwin.model.errors import InputError
from tailtwin.traces.texts import Texts

Column = NDArray[Any]
Flags = NDArray[np.bool_]

BLANK = 0  # the code of the empty text, and the id of no span
NO_TIME = -(2**62)
MAX_SPANS = 20_000_000
OWN_SCOPE = "tailtwin"  # the instrumentation scope of the spans that we write
COLUMN_TYPES = {
    "trace": np.int32,
    "span_id": np.uint64,
    "parent_id": np.uint64,
    "service": np.int32,
    "operation": np.int32,
    "kind": np.uint8,
    "marks": np.uint8,
    "start_ns": np.int64,
    "duration_ns": np.int64,
}


class NoSpans(InputError):
    """A file that holds no spans that we read, as opposed to a damaged one. A folder may have such files."""


class Kind(IntEnum):
    """OTLP's numbers."""

    NONE = 0
    INTERNAL = 1
    SERVER = 2
    CLIENT = 3
    PRODUCER = 4
    CONSUMER = 5


class Mark(IntFlag):
    FOLLOWS = 1  # its parent does not wait for it
    COARSE = 2  # timed in whole milliseconds: its start says little, and 0 means under 1 ms
    NAMED = 4  # its operation is the name of a function already


KIND_OF_WORD = {prefix + kind.name.lower(): kind for kind in Kind for prefix in ("", "span_kind_")}
KIND_OF_WORD |= dict.fromkeys(("", "unspecified", "span_kind_unspecified", "unset", "null"), Kind.NONE)
UNKNOWN_KIND = 255  # stands for any other word, until all are read and counted


def check_span_count(count: int) -> None:
    if count > MAX_SPANS:
        raise InputError(f"takes the import over the limit of {MAX_SPANS:,} spans; import a shorter period")


@dataclass(frozen=True)
class SpanTable:
    """One row for each span, as it was stored."""

    trace_ids: Texts  # as they were written, so one trace may have several
    names: Texts
    trace: Column  # a code of `trace_ids`
    span_id: Column
    parent_id: Column  # or BLANK
    service: Column  # these two are codes of `names`
    operation: Column
    kind: Column
    marks: Column
    start_ns: Column  # since 1970, or NO_TIME
    duration_ns: Column  # or NO_TIME; negative if it ends before it starts

    def __len__(self) -> int:
        return len(self.trace)
