from typing import Any

from tailtwin.traces.spans import Column, SpanTable
from tailtwin.traces.texts import Texts

class Collector:
    trace_ids: Texts
    names: Texts
    count: int
    columns: dict[str, Column]
    def extend(self, count: int, **columns: Any) -> None: ...
    def table(self) -> SpanTable: ...
