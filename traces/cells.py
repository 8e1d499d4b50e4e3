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
from tailtwin.traces.spans import NO_TIME, Column
from tailtwin.traces.streams import Stream
from tailtwin.traces.text_columns import codes_of, ids_of
from tailtwin.traces.texts import Texts

BLOCK_BYTES = 2**23
MAX_ROW_BYTES = 2**23
BLOCK_ROWS = 2**17
MAX_TITLE_LINES = 50
MAX_EMPTY_ROWS = 5_000_000
MAX_PARQUET_BYTES = 2**33
SEPARATORS = ",;\t|"
SURPLUS = "surplus"  # the key of a cell beyond the header's last
_PARQUET = b"PAR1"
_ROW = "#"
_SPACES = " \t\r\N{NO-BREAK SPACE}"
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
        return self._untrimmed(key).str.strip_chars(_SPACES).fill_null("")

    def codes(self, key: str, texts: Texts) -> Column:
        return codes_of(self._untrimmed(key), texts)

    def each(self, key: str, read: Callable[[str], int]) -> Column:
        """What `read` makes of each cell, in a column that has few distinct ones."""
        codes = self.codes(key, distinct := Texts())
        return np.array([read(distinct[code]) for code in range(len(distinct))])[codes]

    def has_surplus(self) -> Column:
        if self.frame[SURPLUS].null_count() == len(self):
            return np.zeros(len(self), bool)
        return (self.text(SURPLUS) != "").to_numpy()

    def ids(self, key: str) -> Column:
        column = self._untrimmed(key)
        # So pandas writes whole numbers, in a column with empty cells. Among others, 1.0 is a child of 1.
        if (is_float := column.str.ends_with(".0")).any() and (is_float | (self.text(key) == "")).all():
            column = column.str.replace(r"^(-?\d+)\.0$", "$1")
        return ids_of(column)

    def amounts(self, key: str, unit: int) -> Column:
        """Numbers times `unit`, or dates in nanoseconds; NO_TIME for an empty cell."""
        column = self.frame[key]
        if self.holds_dates(key):
            return self._dates_ns(key).fill_null(NO_TIME).to_numpy()
        if (whole := self._whole(column)) is None:
            return self._decimals(key, unit).fill_null(NO_TIME).to_numpy()
        numbers, limit = (
            (whole.fill_null(NO_TIME) if whole.has_nulls() else whole).to_numpy(),
            -NO_TIME // unit,
        )
        return np.where((-limit < numbers) & (numbers < limit), numbers * unit, NO_TIME)

    def holds_dates(self, key: str) -> bool:
        column = self.frame[key]
        first = column[0] or column.drop_nulls().first()
        return column.dtype.is_temporal() or bool(re.search(r"\d:\d\d", str(first)))

    def refuse_any(self, is_bad: pl.Series | Column, key: str, cause: str) -> None:
        if error := self._first_error(is_bad, key, cause):
            raise error

    def _untrimmed(self, key: str) -> pl.Series:
        column = self.frame[key]
        if column.dtype == pl.Binary:
            column = column.bin.encode("hex")
        elif column.dtype.is_float():  # pandas makes floats of whole numbers, to leave some out
            column = column.fill_nan(None).cast(pl.Int64)
        return column.cast(pl.String)

    def _first_error(self, is_bad: pl.Series | Column, key: str, cause: str) -> InputError | None:
        if is_bad.any():
            bad = self.frame.filter(is_bad)
            place, header = f"{self._table.row_word} {bad[_ROW][0]}", self._table.headers.get(key, "the cell")
            return InputError(f"{place}: {header} {str(bad[key][0] or '')[:60]!r} {cause}")
        return None

    @staticmethod
    def _whole(column: pl.Series) -> pl.Series | None:
        if str(column[0]).endswith(".0") and column.dtype == pl.String:
            column = column.str.strip_suffix(".0")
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
        self.keys = list(map(key_of, self._cells))
        self.headers = {key: cell.strip() for key, cell in zip(self.keys, self._cells, strict=True) if key}

    def blocks(self, keys: Sequence[str], *, allow_surplus: bool = False) -> Iterator[Cells]:
        """The rows that have anything under `keys`, but for any repeats of the header."""
        keys, empty_rows = list(dict.fromkeys(keys)), 0
        for key in keys:
            if self.keys.count(key) > 1:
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
                    cells.refuse_any(cells.has_surplus(), SURPLUS, cause)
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
        names = [key if key in keys else f"#{at}" for at, key in enumerate(self.keys)]
        line, rest = self._first_line, b""
        ruler = (self.separator * len(names)).encode() + self._line_end  # tells polars how wide the rows are

        def parsed(rows: bytes) -> pl.DataFrame:
            """`rows` is freed at once, so that the next block takes its memory and no fresh pages."""
            schema, end = dict.fromkeys([*names, SURPLUS], pl.String), self._line_end.decode()
            scan = pl.scan_csv(rows, has_header=False, separator=self.separator, eol_char=end, schema=schema)
            return scan.select(*keys, SURPLUS).collect()[1:]

        while (block := self._stream.read(BLOCK_BYTES)) or rest:
            cut = self._end_of_rows(block, rest.count(b'"'))
            if cut or not block:
                frame = parsed(b"".join([ruler, rest, memoryview(block)[:cut]]))
                yield frame.with_row_index(_ROW, line)
                line, rest = line + len(frame), b""
            if len(rest := rest + block[cut:]) > MAX_ROW_BYTES:
                raise InputError(
                    f"line {line}: has an open quote, or is over the limit of {MAX_ROW_BYTES >> 20} MB"
                )

    def _end_of_rows(self, block: bytes, quotes: int) -> int:
        """The last end of a line that is not inside quotes, or 0. So many `quotes` came before `block`."""
        cut = block.rfind(self._line_end) + 1
        quotes += block.count(b'"', 0, cut) if b'"' in block else 0
        while cut and quotes % 2:
            earlier = block.rfind(self._line_end, 0, max(0, block.rfind(b'"', 0, cut))) + 1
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
        chosen = self._scan.select(pl.nth(self.keys.index(key)).alias(key) for key in keys)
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
