"""A run's result, which has the same shape in both worlds."""

import os
from collections import Counter
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec

from tailtwin.model.application import ASSUMED
from tailtwin.model.errors import InputError, inside
from tailtwin.model.files import read_text, write_whole
from tailtwin.model.sheets import as_polars, is_table, save_table

if TYPE_CHECKING:
    import pandas
    import polars

FORMAT = 1
R = TypeVar("R", bound="Record")
CPU_ASSUMPTION = (
    "own time outside client spans is all work on a core. A trace cannot tell, and capacity hangs on it: "
    "give --cpu-share or --cpu-use with the traces, or set each function's cpu_share."
)
# What `percentiles_us` holds: enough to draw a tail from, or to set a goal by.
PERCENTILES = {
    f"p{percent:g}": percent / 100
    for percent in (1, 10, 25, 50, 75, 80, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.95, 99.99, 99.999)
}


@cache
def version() -> str:
    from importlib import metadata

    return metadata.version("tailtwin")


class Record(msgspec.Struct):
    """Reads as `record.key` or, like its JSON, as `record["key"]`."""

    def __getitem__(self, key: str) -> Any:
        if key not in self.__struct_fields__:
            raise KeyError(key)
        return getattr(self, key)

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self).decode(), indent=2)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, f"{self.to_json()}\n".encode())


class Tabular(Record):
    """It also gives a tidy table: a row for each thing observed, a column for each setting and figure."""

    def tidy_rows(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def to_polars(self) -> "polars.DataFrame":
        return as_polars(self.tidy_rows())

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.to_polars().to_dict(as_series=False))  # polars' own way needs pyarrow.

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a table if the name ends in .csv or .parquet, or else as JSON."""
        if is_table(path):
            save_table(self.to_polars(), path)
        else:
            super().save(path)


class Latency(Record):
    """In microseconds, over what completed. Each is `None` if nothing did."""

    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p99: float | None = None
    p999: float | None = None
    max: float | None = None

    def columns(self) -> dict[str, float | None]:
        return {f"{figure}_us": time_us for figure, time_us in self.to_dict().items()}


class Requests(Record):
    """The requests that were due after the warm-up. The last four add up to the first."""

    offered: int
    completed: int
    failed: int
    shed: int
    unfinished: int

    @property
    def lost_share(self) -> float:
        return 1 - self.completed / self.offered if self.offered else 0.0


class Calls(Record):
    """An external call is one that passes through the gateway."""

    external: int
    internal: int


class FunctionResult(Record):
    """Every attempt counts as a call. Latency runs from the engine's receipt to the completion."""

    calls: int
    failed: int
    timed_out: int
    shed: int
    latency_us: Latency


class KindResult(Record):
    completed: int
    latency_us: Latency


class Cpu(Record):
    """Of the worker nodes, after the warm-up."""

    cores: int
    busy_cores: float
    us_per_request: float | None


class ThreadingUse(Record):
    """What the mid-tiers' threading policies chose, the warm-up included."""

    switches: int
    calls: dict[str, int]  # that arrived under each configuration

    @classmethod
    def summed(cls, uses: list["ThreadingUse"]) -> "ThreadingUse | None":
        calls = sum((Counter(use.calls) for use in uses), Counter[str]())
        return cls(sum(use.switches for use in uses), dict(calls.most_common())) if uses else None


class Period(Record):
    """A stretch of a run. Its latency is that of the requests that were due in it."""

    start_s: float  # from the end of the warm-up
    duration_s: float
    offered_rps: float
    throughput_rps: float
    latency_us: Latency
    in_flight: float  # requests, on average
    busy_cores: float


class OverTime(Record):
    """A run's windows, as columns."""

    start_s: list[float] = []
    duration_s: list[float] = []
    offered_rps: list[float] = []
    throughput_rps: list[float] = []
    in_flight: list[float] = []
    busy_cores: list[float] = []
    p50_us: list[float | None] = []
    p99_us: list[float | None] = []
    max_us: list[float | None] = []

    @classmethod
    def of(cls, periods: list[Period]) -> "OverTime":
        def column(name: str) -> list[Any]:
            if name.endswith("_us"):
                return [period.latency_us[name.removesuffix("_us")] for period in periods]
            return [period[name] for period in periods]

        return cls(*map(column, cls.__struct_fields__))


class Scaling(Record):
    """A group's nodes from this time on, counted from the start of the warm-up."""

    at_s: float
    group: str
    serving: int
    starting: int


class Measurement(Record):
    """What only a run on the live engine has."""

    generator_late_us: Latency  # how long after they were due its requests were sent
    scaled_by: float | None  # its cores and its load, to fit the host
    lost_workers: int
    emulated: bool = False  # its executors slept through their work


class Result(Tabular, kw_only=True):
    source: Literal["simulated", "measured"]
    saturated: bool
    throughput_rps: float
    requests: Requests
    calls: Calls
    latency_us: Latency
    percentiles_us: dict[str, float | None] = {}
    functions: dict[str, FunctionResult]
    request_kinds: dict[str, KindResult]
    cpu: Cpu
    duration_s: float  # shorter than the scenario's if the run was cut short as saturated
    rate_rps: float | None  # the rate that was asked for, if the load has a single one
    capacity_rps: float | None  # what a rate in per cent was taken of
    deadlock: list[str] | None  # services that wait for each other's workers, the first repeated last
    errors: dict[str, str]  # the first traceback of each handler that raised
    scaling: list[Scaling] = []
    measurement: Measurement | None = None
    threading: ThreadingUse | None = None
    over_time: OverTime = msgspec.field(default_factory=OverTime)
    load_steps: list[Period] = []  # of a stepped load
    assumptions: list[str] = []  # that the answer rests on
    seed: int
    scenario: dict[str, Any]
    version: str
    format: int = FORMAT

    def __post_init__(self) -> None:
        functions = msgspec.convert(self.scenario.get("functions", {}), dict[str, dict[str, Any]]).values()
        if not self.assumptions and any(function.get("cpu_share") == ASSUMED for function in functions):
            self.assumptions = [CPU_ASSUMPTION]

    def tidy_rows(self) -> list[dict[str, Any]]:
        """One for each function, after one with no name for the requests as a whole."""
        asked = self.requests
        whole = {"function": None, "calls": asked.offered, "failed": asked.failed, "shed": asked.shed}
        return [whole | self.latency_us.columns()] + [
            {"function": name}
            | {count: function[count] for count in ("calls", "failed", "shed", "timed_out")}
            | function.latency_us.columns()
            for name, function in self.functions.items()
        ]

    def view(self) -> Any:
        from tailtwin.model.display import result_view

        return result_view(self)

    def __str__(self) -> str:
        from tailtwin.model.display import as_text

        return as_text(self.view())

    def _repr_html_(self) -> str:
        from tailtwin.model.markup import as_html

        return as_html(self.view())


class _Stamp(msgspec.Struct):
    format: int
    command: str | None = None  # Only an answer about many runs has one.


def read_record(path: Path, kind: type[R], latest_format: int, what: str, advice: str = "") -> R:
    """A record that was saved as JSON with its `format`. `what` is its name in a message."""
    try:
        text = read_text(path)
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.format > latest_format:
            raise InputError("was written by a later release of tailtwin")
        if stamp.command:
            raise InputError(f"is not {what}, but the answer of `tailtwin {stamp.command}`{advice}")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"is not {what}: {error}") from None


def read_result(path: Path) -> Result:
    advice = "; to repeat one of its runs, name its scenario and give that run's settings with --set"
    return read_record(path, Result, FORMAT, "a saved result", advice)


def load_result(path: str | os.PathLike[str]) -> Result:
    """Read a saved result. Nothing that it names is run."""
    with inside(path):
        return read_result(Path(path))
