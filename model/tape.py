"""A tape: the calls and requests of some traces, in the file that an imported scenario names.

Each recorded call is a body: a short run of steps with exact times, whose calls name other bodies.
A replay follows those names. A fitted scenario takes each as a hint, and draws the callee from the pool
of bodies like it: those of the same function, in the same kind of request, that were about as slow.
"""

import hashlib
import zipfile
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from tailtwin.model.application import Function, Step
from tailtwin.model.errors import InputError
from tailtwin.model.units import MAX_NS, SECOND

FORMAT = 1
SUFFIX = ".calls.npz"
MAX_BYTES = 2**32
# As `bodies.pxd`. A step is its verb in the low bits, and a time, a body or a length above them.
Verb = IntEnum("Verb", "END OWN WAIT CALL DETACH FORK JOIN", start=0)
VERB_BITS = 3

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Mean = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class RecordedFunction(msgspec.Struct):
    """Its bodies follow those of the function before. Figures are means for one call."""

    bodies: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
    entries: Count  # how many of the first of them began a request
    own_ns: Mean
    path_ns: Mean  # own time and waits on the critical path
    calls: dict[str, tuple[Mean, Mean]]  # by callee: all of them, and those on the critical path
    fingerprint: str | None = None  # of the steps that the import wrote for it


class _Stamp(msgspec.Struct):
    format: int


class _Header(_Stamp):
    functions: dict[str, RecordedFunction]
    period_ns: Annotated[int, msgspec.Meta(ge=1)]


@dataclass(frozen=True)
class Tape:
    functions: dict[str, RecordedFunction]
    period_ns: int  # from the first arrival to where it comes again in a loop
    steps: NDArray[np.int64]
    first_step: NDArray[np.int32]  # these two by body
    pool: NDArray[np.int32]
    first_body: NDArray[np.int32]  # by pool, and where the last ends
    arrival_ns: NDArray[np.int64]  # these two by request, in order
    entry: NDArray[np.int32]

    @property
    def rate_rps(self) -> float:
        return len(self.entry) * SECOND / self.period_ns

    @property
    def mix(self) -> dict[str, int]:
        """How many requests began at each function, the commonest first."""
        counts = {name: function.entries for name, function in self.functions.items() if function.entries}
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def numbers_by_pool(self, numbers: dict[str, int]) -> NDArray[np.int32]:
        """The number of each pool's function, or 0 if it has none."""
        ends = np.cumsum([function.bodies for function in self.functions.values()])
        functions = np.searchsorted(ends, self.first_body[:-1], side="right")
        return np.array([numbers.get(name, 0) for name in self.functions], np.int32)[functions]

    def gaps(self) -> NDArray[np.float64]:
        """The time before each arrival in a loop, in units of the mean."""
        gaps_ns = np.diff(self.arrival_ns, prepend=self.arrival_ns[-1] - self.period_ns)
        return gaps_ns * (len(gaps_ns) / self.period_ns)

    def arrivals_ns(self, speed: float) -> NDArray[np.int64]:
        return (
            self.arrival_ns if speed == 1 else (self.arrival_ns / speed).clip(0, 2 * MAX_NS).astype(np.int64)
        )

    def functions_used_by(self, functions: dict[str, Function]) -> dict[str, RecordedFunction]:
        """Those that run their recorded calls. Once a user has edited a function's steps, it runs those."""
        return {
            name: self.functions[name]
            for name, function in functions.items()
            if name in self.functions and function.handler is None
            if function.steps is None or fingerprint(function.steps) == self.functions[name].fingerprint
        }

    def save(self, file: IO[bytes]) -> None:
        header = np.frombuffer(msgspec.json.encode(_Header(FORMAT, self.functions, self.period_ns)), np.uint8)
        np.savez(file, header=header, **{name: getattr(self, name) for name in _ARRAY_TYPES})


_ARRAY_TYPES = {
    field.name: np.int64 if field.name in ("steps", "arrival_ns") else np.int32 for field in fields(Tape)[2:]
}


def fingerprint(steps: list[Step]) -> str:
    return hashlib.blake2b(msgspec.json.encode(steps), digest_size=8).hexdigest()


def read_tape(path: Path) -> Tape:
    """Nothing in it is run."""
    try:
        status = path.stat()
        return _read(path, status.st_ino, status.st_mtime_ns)
    except OSError as error:
        raise InputError(
            f"cannot be read: {error.strerror}; keep it beside the scenario, or import again"
        ) from None


@lru_cache(maxsize=1)  # A scenario is deployed several times on its way to a run.
def _read(path: Path, *version: int) -> Tape:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"is over the limit of {MAX_BYTES >> 30} GB")
            arrays: dict[str, Any] = {
                name: np.lib.format.read_array(archive.open(f"{name}.npy"))
                for name in ["header", *_ARRAY_TYPES]
            }
        text = arrays.pop("header").tobytes()
        if msgspec.json.decode(text, type=_Stamp).format > FORMAT:
            raise InputError("was written by a later release of tailtwin")
        header = msgspec.json.decode(text, type=_Header)
    except (InputError, OSError):
        raise
    except Exception as error:  # zipfile and numpy raise a dozen kinds, by where the damage lies.
        raise InputError(f"is not a tape, or is damaged: {error}") from None
    tape = Tape(header.functions, header.period_ns, **arrays)
    if not _holds_together(tape):
        raise InputError("is damaged: its parts do not agree")
    return tape


def _holds_together(tape: Tape) -> bool:
    """Compiled code follows its indices with no further check."""

    def within(values: NDArray[Any], low: int, high: int) -> bool:
        return bool(low <= values.min(initial=low) and values.max(initial=low) < high)

    for name, dtype in _ARRAY_TYPES.items():
        array = getattr(tape, name)
        if array.dtype != dtype or array.ndim != 1 or not len(array):
            return False
    steps, functions, bounds = tape.steps, tape.functions, tape.first_body
    bodies, verbs = len(tape.pool), steps.astype(np.uint8) % 2**VERB_BITS
    forks = np.flatnonzero(verbs == Verb.FORK)
    return (
        len(tape.first_step)
        == bodies
        == bounds[-1]
        == sum(function.bodies for function in functions.values())
        and all(function.entries <= function.bodies for function in functions.values())
        and all(callee in functions for function in functions.values() for callee in function.calls)
        and len(tape.entry) == len(tape.arrival_ns)
        and bounds[0] == 0
        and within(np.diff(bounds), 1, bodies + 1)
        and within(tape.pool, 0, len(bounds) - 1)
        and within(tape.entry, 0, bodies)
        and within(tape.first_step, 0, len(steps))
        and within(np.diff(tape.arrival_ns, prepend=0, append=tape.period_ns), 0, MAX_NS)
        and within(steps, 0, (MAX_NS + 1) << VERB_BITS)
        and within(verbs, 0, len(Verb))
        and verbs[-1] == Verb.END
        and within(steps[(verbs == Verb.CALL) | (verbs == Verb.DETACH)], 0, bodies << VERB_BITS)
        and within(forks + 1 + (steps[forks] >> VERB_BITS), 0, len(steps))
    )
