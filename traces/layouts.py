"""Tells the layouts of tables apart by their headers."""

from collections.abc import Sequence

from tailtwin.traces.alibaba import CallGraphRows
from tailtwin.traces.azure import DailyTables, read_invocations
from tailtwin.traces.cells import Table, table_errors
from tailtwin.traces.edges import Edges
from tailtwin.traces.intake import Intake
from tailtwin.traces.span_rows import could_be_spans, read_span_rows
from tailtwin.traces.spans import NoSpans
from tailtwin.traces.streams import Stream

_KEYS_OF_LAYOUT = {
    "alibaba": {"traceid", "rpcid", "um", "dm", "rt", "timestamp"},
    "azure2021": {"app", "func", "endtimestamp", "duration"},
    "azure2019-durations": {"hashfunction", "average"},
    "azure2019-invocations": {"hashfunction"},
    "edge-csv": {"traceid", "parentid", "childid", "parentms", "childms", "parentduration", "childduration"},
}


def read_table(stream: Stream, file_name: str, intake: Intake) -> None:
    def layout_of(keys: Sequence[str]) -> str | None:
        known = [name for name, needed in _KEYS_OF_LAYOUT.items() if needed <= set(keys)]
        if known and not intake.columns:
            return known[0]
        return "span-csv" if could_be_spans(keys, intake.columns) else None

    table = Table(stream, lambda keys: layout_of(keys) is not None)
    layout = layout_of(list(table.headers))
    if layout is None:
        raise NoSpans(
            "is not Jaeger, OTLP or Zipkin, nor a table with a header that is known; "
            "for a table of spans, name its columns, such as --column trace=request_id"
        )
    with table_errors():
        if layout == "span-csv":
            rows = read_span_rows(table, intake)
        elif layout == "alibaba":
            rows = intake.gatherer(CallGraphRows).read(table)
        elif layout == "edge-csv":
            rows = intake.gatherer(Edges).read(table)
        elif layout == "azure2021":
            rows = read_invocations(table, intake)
        elif layout == "azure2019-durations":
            rows = intake.gatherer(DailyTables).read_durations(table)
        else:
            rows = intake.gatherer(DailyTables).read_counts(table, file_name)
    intake.records[layout.replace("csv", "parquet") if table.is_parquet else layout] += rows
