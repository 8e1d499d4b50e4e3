"""Names for functions, made from the names of services and operations."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

MAX_PART_CHARACTERS = 60

# A query string, or a segment of a path that is a number, a UUID or a long run of hex digits.
_QUERY = re.compile(r"\?[\w%.\[\]-]+=\S*")
_ID_SEGMENT = re.compile(r"(?<=/)(\d+|[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{16,})(?=/|\s|$)", re.IGNORECASE)


class Origin(NamedTuple):
    """What a function stands for."""

    service: str
    operation: str
    level: int  # 1, or more when it is called from within itself

    def __str__(self) -> str:
        within = f", called from within itself (level {self.level})" if self.level > 1 else ""
        return f"{self.service or 'no service'}: {self.operation or 'no operation'}{within}"


def without_ids(operation: str) -> str:
    """`GET /users/42?full=1` as `GET /users/{id}`, so that each user does not become a function."""
    return _ID_SEGMENT.sub("{id}", _QUERY.sub("", operation))


def _word(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", text))[:MAX_PART_CHARACTERS].strip("_-")


class FunctionNames(dict[Origin, str]):
    """Gives each origin a name of its own, of letters, digits, hyphens and underscores."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._clashes: Counter[str] = Counter()

    def __missing__(self, origin: Origin) -> str:
        parts = [origin.service, origin.operation, f"level{origin.level}" if origin.level > 1 else ""]
        name = stem = "_".join(filter(None, map(_word, parts))) or "unnamed"
        while name in self._taken:
            self._clashes[stem] += 1
            name = f"{stem}_{self._clashes[stem] + 1}"
        self._taken.add(name)
        self[origin] = name
        return name
