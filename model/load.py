"""The load: which requests arrive, and when."""

from collections.abc import Iterator
from itertools import accumulate, cycle, pairwise
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from tailtwin.model import units
from tailtwin.model.columns import read_times_ns
from tailtwin.model.errors import InputError
from tailtwin.model.schema import Duration, Rate, Table, Times, Weight

DEFAULT_RATE = "50%"
TAPED_ARRIVALS = ("traced", "replayed")  # the tape's gaps with drawn requests, and with its own


class Burst(Table, frozen=True):  # type: ignore[misc]
    """Bursts take `share` of the time, last `length` on average, and run `factor` times the calm rate."""

    factor: Annotated[float, Meta(ge=1, le=1e6)] = 5
    length: Duration = "10ms"
    share: Annotated[float, Meta(gt=0, lt=1)] = 0.1

    def __post_init__(self) -> None:
        if units.nanoseconds(self.length) < units.US:
            raise InputError("length must be at least 1us")


class Stage(Table):
    """One step of a stepped load."""

    rate: Rate
    duration: Duration


class Pacing(Table, frozen=True):  # type: ignore[misc]
    """How a generator like wrk2 keeps its connections' schedules. By default they are evenly spread."""

    threads: Annotated[int, Meta(ge=1, le=10_000)] = 1  # they share the connections
    skew: Duration = "0s"  # between the starts of the threads
    stagger: Duration | None = None  # between the starts of one thread's connections
    lateness: Times = "0s"  # of the generator's timers
    transit: Times = "0s"  # spent outside the system, in a web server before it for instance
    timed_from: Literal["due", "send"] = "due"


class Load(Table):
    arrivals: Literal[
        "poisson", "constant", "bursty", "closed", "stepped", "recorded", "paced", "traced", "replayed"
    ] = "poisson"
    rate: Rate | None = None
    mix: dict[str, Weight] = {}
    burst: Burst = Burst()
    clients: Annotated[int, Meta(ge=1, le=10_000_000)] | None = None
    think: Times = "0s"
    connections: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    pacing: Pacing = Pacing()
    steps: list[Stage] = []
    even: bool = False  # the steps' arrivals are evenly spaced, and not Poisson
    times: list[Duration] = []
    file: str | None = None
    speed: Annotated[float, Meta(ge=1e-9, le=1e12)] | None = None
    generator: Literal["remote", "local"] = "remote"  # on the live engine it is always on the first node
    max_backlog: Annotated[int, Meta(ge=1, le=10_000_000)] | None = None

    def __post_init__(self) -> None:
        if self.arrivals == "closed" and self.clients is None:
            raise InputError("a closed loop needs clients")
        if self.arrivals == "paced" and self.connections is None:
            raise InputError("a paced load needs connections")
        if self.arrivals == "stepped" and not self.steps:
            raise InputError('a stepped load needs steps, such as [{ rate = 1000, duration = "2s" }]')
        if self.arrivals == "recorded" and bool(self.times) == bool(self.file):
            raise InputError("recorded arrivals need either times or a file")
        if self.speed is not None and self.rate is not None:
            raise InputError("a replay takes a speed or a rate, not both")
        for key in keys_unread_by(self.arrivals):
            if getattr(self, key) and getattr(self, key) != Pacing():
                raise InputError(
                    f'{key} has no effect on "{self.arrivals}" arrivals; remove it, or set arrivals'
                )

    @property
    def rates(self) -> list[units.Rate]:
        """Every rate that the load is given: one, one for each step, or none."""
        if self.arrivals in _READ_BY["rate"] and not self.is_one_replay:
            return [units.rate(DEFAULT_RATE if self.rate is None else self.rate)]
        return [units.rate(stage.rate) for stage in self.steps]

    @property
    def is_one_replay(self) -> bool:
        """With a rate, the tape's requests come in a loop instead."""
        return self.arrivals == "replayed" and self.rate is None

    @property
    def single_rate_rps(self) -> float | None:
        return self.rates[0].amount if self.rates and not self.steps else None

    def later_steps(self, warmup_ns: int) -> Iterator[tuple[int, float]]:
        """When each step but the first begins, and its rate."""
        ends_ns = accumulate(units.nanoseconds(stage.duration) for stage in self.steps)
        for end_ns, rate in zip(ends_ns, self.rates[1:], strict=False):
            yield warmup_ns + end_ns, rate.amount

    def paced_gaps(self, rate_rps: float) -> list[float]:
        """The gap before each connection's turn, in mean gaps. Staggered starts fall unevenly in a round."""
        count, pacing = self.connections or 1, self.pacing
        gaps_per_ns = rate_rps / units.SECOND
        skew = units.nanoseconds(pacing.skew) * gaps_per_ns
        stagger = (
            pacing.threads if pacing.stagger is None else units.nanoseconds(pacing.stagger) * gaps_per_ns
        )
        places = (divmod(connection, pacing.threads) for connection in range(count))
        turns = sorted((position * stagger + thread * skew) % count for position, thread in places)
        return [later - earlier for earlier, later in pairwise([turns[-1] - count, *turns])]

    def recorded_ns(self) -> list[int]:
        """The recorded arrivals in order, counted from the start of the run."""
        return sorted(read_times_ns(Path(self.file)) if self.file else map(units.nanoseconds, self.times))


_READ_BY = {
    "rate": ["poisson", "constant", "bursty", "paced", *TAPED_ARRIVALS],
    "speed": ["replayed"],
    "pacing": ["paced"],
    "connections": ["paced"],
    "clients": ["closed"],
    "steps": ["stepped"],
    "even": ["stepped"],
    "times": ["recorded"],
    "file": ["recorded"],
}


def keys_unread_by(arrivals: object) -> list[str]:
    return [key for key, readers in _READ_BY.items() if arrivals not in readers]


def bursts(burst: Burst, seed: int) -> Iterator[tuple[float, int]]:
    """Calm and burst in turn: the factor on the mean rate, and for how many nanoseconds it holds."""
    import numpy as np  # Other loads start sooner without it.

    random = np.random.default_rng(seed)
    calm = 1 / (1 + burst.share * (burst.factor - 1))
    burst_ns = units.nanoseconds(burst.length)
    phases = cycle([(calm, burst_ns * (1 - burst.share) / burst.share), (calm * burst.factor, burst_ns)])
    if random.random() < burst.share:
        next(phases)
    for factor, mean_ns in phases:
        yield factor, round(random.exponential(mean_ns))


def rate_changes(load: Load, warmup_ns: int, seed: int) -> Iterator[tuple[int, float]]:
    """Each time at which the rate changes, from the start on, and the new rate. It may never end."""
    if load.arrivals == "bursty":
        now_ns = 0
        for factor, length_ns in bursts(load.burst, seed):
            yield now_ns, load.rates[0].amount * factor
            now_ns += length_ns
    elif load.rates:
        yield 0, load.rates[0].amount
        yield from load.later_steps(warmup_ns)
