"""A table in CSV or Parquet, as a program or a spreadsheet saved it, read a block of rows at a time."""

import csv
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from tailtwin.model.errors import InputError
from tailtwin.traces.spans import BLANK, NO_TIME, Column
from tailtwin.traces.streams import Stream
from tailtwin.traces.texts import Texts, ids_of

BLOCK_BYTES = 2**23  # also the longest row
BLOCK_ROWS = 2**17
MAX_TITLE_LINES = 50
MAX_EMPTY_ROWS = 5_000_000
MAX_PARQUET_BYTES = 2**33
SEPARATORS = ",;\t|"
SURPLUS = "surplus"  # the key of a cell beyond the header's last
ZERO_ID = 2**64 - 1
_PARQUET = b"PAR1"
_ROW = "#"
_SPACES = " \t\r\N{NO-BREAK SPACE}"
_SPACE_BYTES = _SPACES.encode()
_NO_VALUES = ["", "nan", "null", "none", "n/a", "na", "-", "\\n"]


def key_of(header: str) -> str:
    """`Trace ID`, `trace_id` and `traceID` alike."""
    plain = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\W_]+", "", plain.replace("\N{GREEK SMALL LETTER MU}", "u"))


class Cells:
    """Some rows, by the keys of their columns. In CSV every cell is text."""

    def __init__(self, frame: pl.DataFrame, table: "Table") -> None:
        self.frame, self._table = frame, table

    def __len__(self) -> int:
        return len(self.frame)

    def text(self, key: str) -> pl.Series:
        return self._untrimmed(key).str.strip_chars(_SPACES)

    def codes(self, key: str, texts: Texts) -> Column:
        return texts.codes_of(*self._end_to_end(key))

    def ids(self, key: str) -> Column:
        """BLANK for an empty cell. Tables that number their spans may begin at 0, which gives ZERO_ID."""
        joined, sizes = self._end_to_end(key)
        if b"." in joined:  # pandas writes whole numbers as 12.0 in a column that has empty cells.
            joined, sizes = end_to_end(self.text(key).str.replace(r"^(-?\d+)\.0$", "$1"))
        ids = ids_of(joined, sizes)
        ids[(ids == BLANK) & (sizes > 0)] = ZERO_ID
        return ids

    def amounts(self, key: str, unit: int) -> Column:
        """Numbers times `unit`, or dates in nanoseconds; NO_TIME for an empty cell."""
        column = self.frame[key]
        if self.holds_dates(key):
            amounts = self._dates_ns(key)
        elif (whole := self._whole(column)) is not None:
            amounts = whole.set(whole.abs() >= -NO_TIME // unit, None) * unit
        else:
            amounts = self._decimals(key, unit)
        return amounts.fill_null(NO_TIME).to_numpy()

    def holds_dates(self, key: str) -> bool:
        column = self.frame[key]
        return column.dtype.is_temporal() or bool(re.search(r"\d:\d\d", str(column.drop_nulls().first())))

    def refuse_any(self, is_bad: pl.Series | Column, key: str, cause: str) -> None:
        if error := self._first_error(is_bad, key, cause):
            raise error

    def _untrimmed(self, key: str) -> pl.Series:
        column = self.frame[key]
        if column.dtype == pl.Binary:
            column = column.bin.encode("hex")
        elif column.dtype.is_float():  # pandas makes floats of whole numbers, to leave some out
            column = column.fill_nan(None).cast(pl.Int64)
        return column.cast(pl.String).fill_null("")

    def _end_to_end(self, key: str) -> tuple[bytes, Column]:
        """Most columns have no space in them, and looking for one costs far less than trimming."""
        joined, sizes = end_to_end(self._untrimmed(key))
        return end_to_end(self.text(key)) if any(byte in joined for byte in _SPACE_BYTES) else (joined, sizes)

    def _first_error(self, is_bad: pl.Series | Column, key: str, cause: str) -> InputError | None:
        if len(bad := self.frame.filter(is_bad)):
            place, header = f"{self._table.row_word} {bad[_ROW][0]}", self._table.headers.get(key, "the cell")
            return InputError(f"{place}: {header} {str(bad[key][0] or '')[:60]!r} {cause}")
        return None

    @staticmethod
    def _whole(column: pl.Series) -> pl.Series | None:
        whole = column.cast(pl.Int64, strict=False)
        return whole if not column.dtype.is_float() and whole.null_count() == column.null_count() else None

    def _decimals(self, key: str, unit: int) -> pl.Series:
        """Exactly: a float would move a time since 1970 by up to 128 ns."""
        text = self.frame[key].cast(pl.String).str.strip_chars(_SPACES)
        if self._table.separator != ",":
            self._note_marks(text, key)
            text = text.str.replace(",", ".", literal=True)
        is_rounded = text.str.contains(r"^\d(\.\d{0,7})?[eE]\+1\d$")
        self.refuse_any(is_rounded, key, "has lost digits to a spreadsheet; keep that column as text")
        numbers = text.cast(pl.Decimal(38, 9), strict=False)
        if numbers.null_count() > text.null_count():
            is_bad = numbers.is_null() & ~text.fill_null("").str.to_lowercase().is_in(_NO_VALUES)
            self.refuse_any(is_bad, key, "is not a plain number, such as 1250.5")
        numbers = numbers.set(numbers.abs() >= -NO_TIME // unit, None)
        return (numbers * unit).round().cast(pl.Int64)

    def _note_marks(self, text: pl.Series, key: str) -> None:
        """`90.640` and `90,640` may be thousands. Other numbers, perhaps in later blocks, can tell."""
        is_doubtful = text.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
        for mark in ".,":
            has_mark = text.str.contains(mark, literal=True)
            if (has_mark & ~is_doubtful).any():
                self._table.decimal_marks.add(mark)
            cause = (
                f"may be a decimal or have {mark!r} between thousands; "
                "save it with no mark between thousands, or with a fourth decimal"
            )
            if doubt := self._first_error(has_mark & is_doubtful, key, cause):
                self._table.doubts.setdefault(mark, doubt)

    def _dates_ns(self, key: str) -> pl.Series:
        column = self.frame[key]
        if column.dtype == pl.Duration:
            return column.dt.total_nanoseconds()
        if column.dtype == pl.String:
            text = self.text(key).str.replace(r"^(\S{10})T", "$1 ").str.replace(r" ?(Z|UTC)$", "")
            text += text.str.contains(r":.*[-+]").replace_strict({True: "", False: "+00"})
            column = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="ns", strict=False)
            is_bad = column.is_null() & (text != "+00")
            self.refuse_any(is_bad, key, "is not a date and time such as 2024-01-31 12:00:00.123456")
        return column.dt.epoch("ns")


def end_to_end(texts: pl.Series) -> tuple[bytes, Column]:
    """As `texts` takes them: all their bytes, and the size of each."""
    return texts.str.join("").cast(pl.Binary).item(), texts.str.len_bytes().to_numpy().astype(np.uint32)


class Table:
    """`headers` has each column's header by its key. It is empty if no line would do for a header."""

    separator = ","

    def __init__(self, stream: Stream, is_header: Callable[[Sequence[str]], bool]) -> None:
        self._stream = stream
        self.decimal_marks: set[str] = set()  # those that its numbers have shown so far, beyond doubt
        self.doubts: dict[str, InputError] = {}  # by mark, the first number in which it may part thousands
        self.is_parquet = stream.head.startswith(_PARQUET)
        self.row_word = "row" if self.is_parquet else "line"
        with table_errors():
            self._cells = self._open_parquet() if self.is_parquet else self._find_header(is_header)
        self._keys = list(map(key_of, self._cells))
        self.headers = {key: cell.strip() for key, cell in zip(self._keys, self._cells, strict=True) if key}

    def blocks(self, keys: Sequence[str], *, allow_surplus: bool = False) -> Iterator[Cells]:
        """The rows that have anything under `keys`, but for any repeats of the header."""
        keys, empty_rows = list(dict.fromkeys(keys)), 0
        for key in keys:
            if self._keys.count(key) > 1:
                raise InputError(f"has several columns named {self.headers[key]!r}; rename all but one")
        with table_errors():
            for frame in self._parquet_frames(keys) if self.is_parquet else self._csv_frames(keys):
                first = pl.col(keys[0]).cast(pl.String) if frame[keys[0]].dtype != pl.Binary else pl.lit("?")
                is_empty = first.str.strip_chars(_SPACES).fill_null("") == ""
                if frame.select(is_empty.any()).item():
                    filled = [pl.col(key).cast(pl.String).str.strip_chars(_SPACES) != "" for key in keys]
                    empty_rows += len(frame) - len(frame := frame.filter(pl.any_horizontal(filled)))
                if empty_rows > MAX_EMPTY_ROWS:
                    raise InputError(f"has over {MAX_EMPTY_ROWS:,} empty rows, which is the limit")
                cells = Cells(frame.filter(first.ne_missing(self.headers[keys[0]])), self)
                if not (allow_surplus or self.is_parquet):
                    cause = "lies beyond the last column; put quotes around a cell with a separator in it"
                    cells.refuse_any(cells.text(SURPLUS) != "", SURPLUS, cause)
                if len(cells):
                    yield cells
        # Spreadsheets save semicolons where the decimal mark is a comma, so there a point proves nothing.
        marks = self.decimal_marks or (set() if self.separator == ";" else {"."})
        for mark, doubt in self.doubts.items():
            if marks != {mark}:
                raise doubt

    def _find_header(self, is_header: Callable[[Sequence[str]], bool]) -> list[str]:
        lines = self._stream.head.splitlines(keepends=True)[:MAX_TITLE_LINES]
        for number, line in enumerate(lines, start=1):
            for separator in SEPARATORS:
                text = line.decode(errors="replace").replace("\0", "")
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
                if is_header(list(map(key_of, cells))):
                    self.separator, self._first_line = separator, number + 1
                    self._line_end = b"\r" if line.endswith(b"\r") else b"\n"
                    self._stream.read(sum(map(len, lines[:number])))
                    return cells
        return []

    def _csv_frames(self, keys: list[str]) -> Iterator[pl.DataFrame]:
        names = [key if key in keys else f"#{at}" for at, key in enumerate(self._keys)]
        line, rest = self._first_line, b""
        while block := rest + (more := self._stream.read(BLOCK_BYTES)):
            cut = self._end_of_rows(block) if more else len(block)
            if len(rest := block[cut:]) > BLOCK_BYTES:
                raise InputError(
                    f"line {line}: has an open quote, or is over the limit of {BLOCK_BYTES >> 20} MB"
                )
            if cut:
                rows = pl.scan_csv(
                    # The first row tells polars how wide the rest are.
                    b"".join(
                        [(self.separator * len(names)).encode(), self._line_end, memoryview(block)[:cut]]
                    ),
                    has_header=False,
                    separator=self.separator,
                    eol_char=self._line_end.decode(),
                    schema=dict.fromkeys([*names, SURPLUS], pl.String),
                )
                frame = rows.select(*keys, SURPLUS).collect()[1:]
                yield frame.with_row_index(_ROW, line)
                line += len(frame)

    def _end_of_rows(self, block: bytes) -> int:
        """The last end of a line that is not inside quotes."""
        cut = block.rfind(self._line_end) + 1
        quotes = block.count(b'"', 0, cut) if b'"' in block else 0
        while quotes % 2:
            earlier = block.rfind(self._line_end, 0, block.rfind(b'"', 0, cut)) + 1
            quotes, cut = quotes - block.count(b'"', earlier, cut), earlier
        return cut

    def _open_parquet(self) -> list[str]:
        """Its index is at its end, so a stream of it goes to disk first."""
        self._spooled = tempfile.NamedTemporaryFile(suffix=".parquet")  # noqa: SIM115 (goes with the table)
        while block := self._stream.read(BLOCK_BYTES):
            self._spooled.write(block)
            if self._spooled.tell() > MAX_PARQUET_BYTES:
                raise InputError(f"is over the limit of {MAX_PARQUET_BYTES >> 30} GB")
        self._spooled.flush()
        self._scan = pl.scan_parquet(self._spooled.name, glob=False)
        return self._scan.collect_schema().names()

    def _parquet_frames(self, keys: list[str]) -> Iterator[pl.DataFrame]:
        chosen = self._scan.select(pl.nth(self._keys.index(key)).alias(key) for key in keys)
        return iter(chosen.with_row_index(_ROW, 1).collect_batches(chunk_size=BLOCK_ROWS))


@contextmanager
def table_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200]
        if "utf-8" in cause.lower():
            raise InputError("is not UTF-8 text; save it as UTF-8") from None
        if "CSV malformed" in cause:
            cause = 'a cell has a stray quotation mark; put quotes around it, and write the mark as ""'
        raise InputError(f"cannot be read as a table: {cause}") from None
