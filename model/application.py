"""An application: functions, the steps that they take, and the services that group them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from tailtwin.model.distributions import cumulative_shares
from tailtwin.model.errors import InputError
from tailtwin.model.logbook import Name
from tailtwin.model.schema import Bulk, Counts, Duration, Memory, Probability, Sizes, Table, Times, Weight

MAX_WORKERS = 10_000_000
ASSUMED = "assumed"  # as a CPU share: 1, for want of better, and results say so
STEP_KINDS = ("work", "wait", "call", "parallel", "choice", "repeat", "join", "append", "read")

WorkerCount = Annotated[int, Meta(ge=1, le=MAX_WORKERS)]


class Workers(Table, frozen=True):  # type: ignore[misc]
    """The bounds of a pool on each node. It starts at `min`; with no `max` it has no cap."""

    min: Annotated[int, Meta(ge=0, le=MAX_WORKERS)] = 1
    max: WorkerCount = MAX_WORKERS
    per_thread: WorkerCount = 1  # above 1, they share event loops whatever the runtime, as in Go or Node.js

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise InputError(f"min ({self.min}) is above max ({self.max})")


class Option(Table):
    """One way of a `choice`: a call, some steps, or nothing at all."""

    weight: Weight = 1
    call: str | None = None
    steps: list[Step] = []

    def __post_init__(self) -> None:
        if self.call is not None and self.steps:
            raise InputError("an option has a call or steps, not both")

    @property
    def body(self) -> list[Step]:
        return self.steps if self.call is None else [Step(call=self.call)]


class Step(Bulk):
    """One thing that a function does. Exactly one of `STEP_KINDS` is set."""

    work: Times | None = None
    wait: Times | None = None
    call: str | None = None
    parallel: list[str | list[Step]] | None = None
    choice: list[Option] | None = None
    repeat: Counts | None = None
    join: str | None = None
    append: Sizes | None = None
    read: Literal["head", "tail"] | None = None

    chance: Probability = 1
    detach: bool = False  # of a call: nobody waits for it
    gateway: bool = False  # of a call: it goes through the gateway
    steps: list[Step] = []  # of a repeat or a join
    tag: Name | None = None  # of an append or a read
    together: bool = False  # of a repeat: its rounds run in parallel
    count: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None  # of a join: the arrival that passes

    def __post_init__(self) -> None:
        given = [kind for kind in STEP_KINDS if getattr(self, kind) is not None]
        if len(given) != 1:
            found = " and ".join(given) or "none"
            raise InputError(f"a step is exactly one of {', '.join(STEP_KINDS)}; this has {found}")
        for key, kinds in _BELONGS_TO.items():
            if getattr(self, key) and given[0] not in kinds:
                raise InputError(f"{key} belongs to a {' or a '.join(kinds)}, not to a {given[0]}")
        if given[0] in _BELONGS_TO["steps"] and not self.steps:
            raise InputError(f"a {given[0]} needs steps")
        if self.join is not None and self.count is None:
            raise InputError("a join needs a count: how many arrivals it takes")
        if self.choice is not None:
            cumulative_shares([option.weight for option in self.choice])

    @property
    def bodies(self) -> list[list[Step]]:
        """The lists of steps inside this one: its branches, its options or its own `steps`."""
        if self.parallel is not None:
            return [[Step(call=branch)] if isinstance(branch, str) else branch for branch in self.parallel]
        if self.choice is not None:
            return [option.body for option in self.choice]
        return [self.steps] if self.steps else []


_BELONGS_TO = {
    "detach": ["call"],
    "gateway": ["call"],
    "steps": ["repeat", "join"],
    "together": ["repeat"],
    "count": ["join"],
    "tag": ["append", "read"],
}


class Allowance(Table):
    """What a function has in its sandbox, beside its own code."""

    memory: Memory = "1GB"  # for each process
    files: list[str] = []  # and folders, to read
    environment: list[str] = []  # the names of variables
    network: bool = False


class Function(Table):
    """It has steps or a handler, unless the scenario's tape has its calls.

    With both, the simulator walks the steps and the live engine runs the handler.
    """

    steps: list[Step] | None = None
    handler: Any = None  # as `languages` tells them apart; from Python, also the function itself
    service: str | None = None
    workers: WorkerCount | Workers | None = None
    scale: Annotated[float, Meta(ge=0, le=1e9)] = 1
    cpu_share: Probability | Literal["assumed"] = 1  # of its work; the rest is a wait
    input_size: Sizes = "0B"
    output_size: Sizes = "0B"
    timeout: Duration | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    backoff: Duration = "0s"
    error_rate: Probability = 0
    http_get: bool = False
    query_as_input: bool = False  # over HTTP, its input is the query string as a JSON object
    sandbox: Allowance = field(default_factory=Allowance)

    def __post_init__(self) -> None:
        if self.handler is not None and self.steps is None and self.work_share != 1:
            raise InputError("cpu_share belongs to steps, not to a handler")
        words = self.handler if isinstance(self.handler, list) else [self.handler]
        is_named = words and all(isinstance(word, str) and "\0" not in word for word in words)
        if not (self.handler is None or is_named or callable(self.handler)):
            raise InputError(
                'a handler is written as "file.py:name", "library.so" or ["program", "argument"]'
            )

    @property
    def work_share(self) -> float:
        return 1 if isinstance(self.cpu_share, str) else self.cpu_share


class Service(Table):
    """Functions that name the same service share its pool of workers."""

    workers: WorkerCount | Workers | None = None


class RequestKind(Table):
    """A request that is several external calls at once. It ends when all have."""

    calls: Annotated[list[str], Meta(min_length=1)]


def every_step(steps: list[Step] | None) -> Iterator[Step]:
    for step in steps or []:
        yield step
        for body in step.bodies:
            yield from every_step(body)
