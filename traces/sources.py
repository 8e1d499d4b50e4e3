"""From files, folders and standard input to one span table. The content says what the format is."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from tailtwin.model.errors import InputError, inside
from tailtwin.traces.findings import Repair
from tailtwin.traces.intake import Intake
from tailtwin.traces.jaeger import read_jaeger
from tailtwin.traces.otlp_json import read_otlp_json
from tailtwin.traces.otlp_proto import read_otlp_proto
from tailtwin.traces.spans import NoSpans
from tailtwin.traces.streams import Read, Stream, reading_errors, unwrapped
from tailtwin.traces.zipkin import read_zipkin

STANDARD_INPUT = Path("-")
MAX_BYTES_WITH_NO_SPAN = 2**28

_BOM = b"\xef\xbb\xbf"
_READERS = {
    "jaeger": read_jaeger,
    "otlp-json": read_otlp_json,
    "otlp-proto": read_otlp_proto,
    "zipkin": read_zipkin,
}
# A resource's spans, which hold scopes: the tag of those is a byte that no text has.
_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f](\n.*)?\x12", re.DOTALL)
_JSON = re.compile(rb'\s*(\[\s*)*(\{\s*["}]|\]|\{?\s*\Z)')
# The first of these keys decides.
_JSON_KEY = re.compile(
    rb'"(?:(?P<otlp>resourceSpans|resource_spans|batches)|(?P<jaeger>traceID|spanID|processes)'
    rb'|(?P<zipkin>traceId|localEndpoint))"\s*:'
)


class Sources:
    """Reads them all as it is made."""

    def __init__(self, paths: Iterable[Path], intake: Intake) -> None:
        self.files: set[Path] = set()  # those that gave records, with links followed
        self.skipped: dict[str, str] = {}  # files in folders and archives that gave none, and why
        self._intake = intake
        for path in paths:
            if os.path.isdir(path):  # noqa: PTH112 (never raises)
                self._read_folder(path)
            else:
                with inside("standard input" if path == STANDARD_INPUT else path):
                    self._read_file(path)
        if not self.files:
            raise InputError("name at least one file or folder of traces")
        intake.finish()
        intake.repairs[Repair.SKIPPED_FILE] += len(self.skipped)

    def _read_folder(self, folder: Path) -> None:
        def refuse(error: OSError) -> None:
            raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

        places = os.walk(folder, onerror=refuse)
        files = sorted(Path(place, name) for place, _, names in places for name in names)
        if not files:
            raise InputError(f"{folder}: the folder is empty")
        for file in files:
            with inside(file):
                try:
                    if not file.is_file():
                        raise NoSpans("is not a regular file")
                    self._read_file(file.absolute())
                except NoSpans as cause:
                    self.skipped[str(file)] = str(cause)
        if all(str(file) in self.skipped for file in files):
            cause_text = self.skipped[str(files[-1])]
            raise InputError(f"{folder}: the folder holds no traces; {files[-1].name} {cause_text}")

    def _read_file(self, path: Path) -> None:
        """A file that is named twice, or is also in a named folder, counts once."""
        if (real := Path(os.path.realpath(path))) in self.files:
            return
        records_before = self._intake.records.total()
        with (
            reading_errors(),
            nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file,
        ):
            for member, stream in unwrapped(file.read):
                try:
                    self._read_stream(stream, member or path.name)
                except NoSpans as cause:
                    if not member:
                        raise
                    self.skipped[f"{path}/{member}"] = str(cause)
                except InputError as error:
                    raise InputError(f"{member}: {error}" if member else str(error)) from None
        if self._intake.records.total() == records_before:
            raise NoSpans("holds no spans")
        self.files.add(real)

    def _read_stream(self, stream: Stream, name: str) -> None:
        if stream.head.startswith(_BOM):
            stream.read(len(_BOM))
            stream = Stream(stream.read)
        if not stream.head:
            raise NoSpans("is empty")
        if stream.head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError("is UTF-16 text; save it as UTF-8")
        if format_name := _format_of(stream.head):
            spans, count_before = self._intake.spans, self._intake.spans.count
            _READERS[format_name](self._guarded(stream), spans)
            self._intake.records[format_name] += spans.count - count_before
        else:
            from tailtwin.traces.layouts import read_table  # Only tables need polars, which is slow to load.

            read_table(stream, name, self._intake)

    def _guarded(self, stream: Stream) -> Read:
        """A small packed file can hold endless filling."""
        spans, count, barren_bytes = self._intake.spans, -1, 0

        def read(size: int) -> bytes:
            nonlocal count, barren_bytes
            barren_bytes, count = barren_bytes + size if spans.count == count else 0, spans.count
            if barren_bytes > MAX_BYTES_WITH_NO_SPAN:
                raise InputError(
                    f"goes on for over {MAX_BYTES_WITH_NO_SPAN >> 20} MB with no span, which is the limit"
                )
            return stream.read(size)

        return read


def _format_of(head: bytes) -> str | None:
    """None for a table, or for what is no trace at all."""
    if _PROTOBUF.match(head):
        return "otlp-proto"
    if not _JSON.match(head):
        return None
    if key := _JSON_KEY.search(head):
        return "otlp-json" if key.lastgroup == "otlp" else key.lastgroup
    raise NoSpans("holds no Jaeger, OTLP or Zipkin spans")
