"""The errors that a user can mend."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the file, the key or line, and the cause."""


class PolicyError(RuntimeError):
    """A policy raised or gave an illegal answer. The message ends with the policy's own traceback."""


class EngineError(RuntimeError):
    """A process of the live engine died, or could not be started."""


@contextmanager
def inside(place: object) -> Iterator[None]:
    """Put a file's name or a key in front of any `InputError` raised within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    message = f"unknown {what} {name!r}"
    if close := difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5):
        return InputError(f"{message}; did you mean {by_folded[close[0]]!r}?")
    names = list(by_folded.values())
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"{message}; the known ones are: {listed or 'none'}")
