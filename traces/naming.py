"""Names for functions, made from the names of services and operations."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

MAX_PART_CHARACTERS = 60

# A query string, or a segment of a path that is a number, a UUID or a long run of hex digits.
_QUERY = re.compile(r"\?[\w%.\[\]-]+=\S*")
_ID_SEGMENT = re.compile(r"(?<=/)(\d+|[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{16,})(?=/|\s|$)", re.IGNORECASE)
_HASH = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{24,}\b")


class Origin(NamedTuple):
    """What a function stands for."""

    service: str
    operation: str
    level: int  # 1, or more when it is called from within itself
    is_named: bool  # the spans are our own, and the operation is a function's name already

    def __str__(self) -> str:
        within = f", called from within itself (level {self.level})" if self.level > 1 else ""
        return f"{self.service or 'no service'}: {self.operation or 'no operation'}{within}"


def without_ids(operation: str) -> str:
    """`GET /users/42?full=1` as `GET /users/{id}`, so that each user does not become a function."""
    return (
        _ID_SEGMENT.sub("{id}", _QUERY.sub("", operation))
        if "/" in operation or "?" in operation
        else operation
    )


def _word(text: str) -> str:
    short = _HASH.sub(r"\1", unicodedata.normalize("NFC", text))
    return re.sub(r"[^\w-]+", "_", short)[:MAX_PART_CHARACTERS].strip("_-")


def _stem(origin: Origin) -> str:
    if origin.is_named and origin.operation.isprintable() and origin.operation:
        return origin.operation
    parts = [origin.service, origin.operation, f"level{origin.level}" if origin.level > 1 else ""]
    return "_".join(filter(None, map(_word, parts))) or "unnamed"


def by_name(origins: list[Origin]) -> dict[str, Origin]:
    """A name of its own for each, of letters, digits, hyphens and underscores, whatever their order."""
    name_of: dict[Origin, str] = {}
    taken: set[str] = set()
    clashes: Counter[str] = Counter()
    for origin in sorted(origins):
        name = stem = _stem(origin)
        while name in taken:
            clashes[stem] += 1
            name = f"{stem}_{clashes[stem] + 1}"
        taken.add(name)
        name_of[origin] = name
    return {name_of[origin]: origin for origin in origins}
