"""What the readers of one import add to: the spans, and the account of where they came from."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tailtwin.traces.collector import Collector
from tailtwin.traces.findings import Repairs

T = TypeVar("T")


@dataclass
class Intake:
    columns: Mapping[str, str] = field(default_factory=dict)  # the user's, from role to header
    time_unit: str | None = None  # the user's, for columns that name none
    spans: Collector = field(default_factory=Collector)
    records: Counter[str] = field(default_factory=Counter)  # as they were stored, by format
    other_services: set[int] = field(default_factory=set)  # named by the records, but with no span
    invented_traces: int = 0
    repairs: Repairs = field(default_factory=Repairs)
    assumptions: list[str] = field(default_factory=list)
    _gatherers: dict[Any, Any] = field(default_factory=dict)

    def gatherer(self, kind: Callable[["Intake"], T]) -> T:
        """The one reader of a format whose spans are known only once every file has been read."""
        if kind not in self._gatherers:
            self._gatherers[kind] = kind(self)
        return self._gatherers[kind]

    def finish(self) -> None:
        while self._gatherers:
            self._gatherers.popitem()[1].finish()
