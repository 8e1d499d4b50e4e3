"""A column of times in a text file, as a person types it or a spreadsheet saves it."""

import re
from pathlib import Path

from tailtwin.model.errors import InputError, inside
from tailtwin.model.files import read_text
from tailtwin.model.units import NS_PER_UNIT, nanoseconds

_UNIT_WORDS = {"nanoseconds": "ns", "microseconds": "us", "milliseconds": "ms", "seconds": "s"}
_ONLY_A_TIME = re.compile(r"[-+]?[\d.,][\d.,eE+\-_]*\s*[^\W\d]{0,3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # and so no comment
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}\b")


def read_times_ns(path: Path) -> list[int]:
    """One time a line. Each has its unit, or the header above names it: `time_us`, `Time (ms)`."""
    times_ns: list[int] = []
    header_unit = ""
    with inside(path):
        for number, line in enumerate(read_text(path).splitlines(), start=1):
            cell = line.strip(" \t,;\"'\N{NO-BREAK SPACE}")
            if not cell or (cell.startswith("#") and not _SPREADSHEET_ERROR.fullmatch(cell)):
                continue
            if not times_ns and not _ONLY_A_TIME.fullmatch(cell) and re.search(r"[^\W\d_]", cell):
                words = [_UNIT_WORDS.get(word, word) for word in re.findall(r"[^\W\d_]+", cell.casefold())]
                header_unit = next((word for word in reversed(words) if word in NS_PER_UNIT), "")
                columns = len(re.split(r"[,;\t]", cell))
                continue
            try:
                if header_unit and columns > 1:
                    raise InputError("the header has several columns; keep only the one with the times")
                if header_unit and not _THOUSANDS_OR_DECIMALS.match(cell):
                    cell = cell.replace(",", ".")  # Under a header of one column, a comma is no separator.
                times_ns.append(nanoseconds(cell if cell[-1].isalpha() else cell + header_unit))
            except InputError as error:
                raise InputError(f"line {number}: {error}") from None
        if not times_ns:
            raise InputError("holds no times; write one a line, such as 1.5ms")
    return times_ns
