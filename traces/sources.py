"""From files and folders to one span table."""

import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tailtwin.model.errors import InputError, inside
from tailtwin.traces.jaeger import read_jaeger
from tailtwin.traces.spans import NoSpans, SpanTable, joined

MAX_FILE_BYTES = 512 * 2**20  # once unpacked
MAX_SPANS = 5_000_000
SUFFIXES = (".json", ".gz")  # of the files in a folder that are opened
_GZIP_MAGIC = b"\x1f\x8b"


class Reading(NamedTuple):
    spans: SpanTable
    files: list[Path]  # those that gave the spans, with links followed
    skipped: dict[Path, str]  # files in folders that gave no spans, and why


def read_spans(paths: Sequence[Path]) -> Reading:
    if not paths:
        raise InputError("name at least one file or folder of traces")
    tables: dict[Path, SpanTable] = {}
    skipped: dict[Path, str] = {}
    span_count = 0
    for path in paths:
        for file, table in _read_path(path, skipped):
            # A file that is named twice, or is also in a named folder, counts once.
            if tables.setdefault(file.resolve(), table) is table:
                span_count += len(table)
            if span_count > MAX_SPANS:
                raise InputError(f"{file}: takes the import over the limit of {MAX_SPANS:,} spans")
    return Reading(joined(list(tables.values())), list(tables), skipped)


def _read_path(path: Path, skipped: dict[Path, str]) -> Iterator[tuple[Path, SpanTable]]:
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        yield from _read_folder(path, skipped)
    else:
        with inside(path):
            yield path, read_jaeger(_unpacked_text(path))


def _read_folder(folder: Path, skipped: dict[Path, str]) -> Iterator[tuple[Path, SpanTable]]:
    files = _files_under(folder)
    if not files:
        raise InputError(f"{folder}: the folder is empty")
    for file in files:
        with inside(file):
            try:
                if file.suffix.lower() not in SUFFIXES or not file.is_file():
                    raise NoSpans(f"is not a {' or '.join(SUFFIXES)} file")
                yield file, read_jaeger(_unpacked_text(file))
            except NoSpans as cause:
                skipped[file] = str(cause)
    if all(file in skipped for file in files):
        example = max(files, key=lambda file: file.suffix.lower() in SUFFIXES)
        raise InputError(f"{folder}: the folder holds no Jaeger traces; {example.name} {skipped[example]}")


def _files_under(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    return sorted(Path(place, name) for place, _, names in os.walk(folder, onerror=refuse) for name in names)


def _unpacked_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            content = stream.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"is over the limit of {MAX_FILE_BYTES >> 20} MB unpacked; split it into files")
        return content.decode("utf-8-sig")
    except EOFError:
        raise InputError("cannot be read: its gzip data is cut short") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"cannot be read: its gzip data is damaged ({error})") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise NoSpans("is not Jaeger JSON in UTF-8; if it is JSON, save it as UTF-8") from None
