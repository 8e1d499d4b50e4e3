# cython: boundscheck=True, wraparound=True, annotation_typing=False
"""Checks on what handlers pass to the log and its libraries."""

import math
import operator
import reprlib
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import cython
import msgspec

from tailtwin.logbook.messages import Tag
from tailtwin.logbook.seqnums import END
from tailtwin.model.logbook import MAX_DATA_BYTES, MAX_NAME_LENGTH, MAX_TAGS
from tailtwin.model.units import SECOND, nanoseconds

_MAX_NAME_LENGTH = cython.declare(cython.Py_ssize_t, MAX_NAME_LENGTH)
_encode_json = msgspec.json.Encoder().encode


def as_name(name: object, what: str) -> str:
    """Text, or a whole number, which stands for its digits."""
    if not isinstance(name, (str, int)):
        raise TypeError(f"{what} must be a string, not {type(name).__name__}")
    text = str(name)
    if not 0 < len(text) <= _MAX_NAME_LENGTH or "\0" in text:
        raise ValueError(
            f"{what} must have 1 to {MAX_NAME_LENGTH} characters and no NUL: {reprlib.repr(text)}"
        )
    if not text.isascii():
        text.encode()  # A lone surrogate must fail here, and not in a batch of other handlers' requests.
    return text


def as_tag(tag: Any) -> Tag:
    if isinstance(tag, str):
        return as_name(tag, "a tag")
    if not hasattr(tag, "__index__"):
        raise TypeError(f"a tag must be a string or a whole number, not {type(tag).__name__}")
    if not 0 <= (number := int(tag)) < 2**64:
        raise ValueError(f"a tag that is a number must be from 0 to 2**64 - 1, not {tag}")
    return number


def as_tags(tags: Tag | Iterable[Tag] | None) -> tuple[Tag, ...]:
    if tags is None:
        return ()
    if isinstance(tags, str | bytes | int):
        return (as_tag(tags),)
    checked = tuple(dict.fromkeys(map(as_tag, tags)))
    if len(checked) > MAX_TAGS:
        raise ValueError(f"a record may have {MAX_TAGS:,} tags, not {len(checked):,}")
    return checked


def as_data(data: object, what: str) -> bytes:
    if type(data) is not bytes:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"{what} must be bytes, not {type(data).__name__}")
        data = bytes(data)
    if len(data) > MAX_DATA_BYTES:
        raise ValueError(f"{what} has {len(data):,} bytes; the limit is {MAX_DATA_BYTES >> 20} MB")
    return data


def as_bound(seqnum: int) -> int:
    """Any whole number will do, such as -1 or 2**64."""
    return min(max(operator.index(seqnum), 0), END)


@lru_cache(maxsize=256)
def as_time_ns(time: str | float) -> int:
    """`"50ms"`, or a number of seconds."""
    try:
        return nanoseconds(time) if isinstance(time, str) else nanoseconds(f"{time * SECOND:.0f}ns")
    except ValueError:
        raise ValueError(f'{time!r} is no time from 0 to a year, such as "50ms" or 0.05') from None


def as_json(value: object, what: str) -> bytes:
    text = _encode_json(value)
    if b"null" in text and not _is_finite(value):
        raise ValueError(f"{what} holds NaN or an infinity, which JSON cannot")
    return as_data(text, what)


def _is_finite(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)
