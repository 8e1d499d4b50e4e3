"""Holds one cell's simulated runs against its live ones, and the simulator's ranking against the engine's."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from statistics import median, quantiles
from typing import Any, Literal

from msgspec.structs import replace

from tailtwin.model.critical_path import median_and_tail
from tailtwin.model.recording import STAGES, Recording
from tailtwin.model.result import Latency, Record, Result

Verdict = Literal["pass", "fail", "inconclusive"]

BOUNDS = {"p50": 0.15, "p99": 0.30, "throughput": 0.10}
CROWDED_BOUNDS = BOUNDS | {"p50": 0.20, "p99": 0.40}  # unpinned, near the capacity
LEAST_REQUESTS = 500
LEAST_DIFFERENCE = 0.05
FIGURES = ("p50", "p90", "p99", "throughput", "cpu")


class StageError(Record):
    simulated_us: float
    measured_us: float
    error_us: float


class Cell(Record, kw_only=True):
    """Errors and spreads are shares of the measured figure. Above 0, the simulator is the higher."""

    settings: dict[str, Any]
    verdict: Verdict
    reason: str
    simulated: Result  # of each, every figure is the median over its runs
    measured: Result
    error: dict[str, float | None]
    spread: dict[str, float | None]  # between the quartiles of the live runs
    bounds: dict[str, float]
    runs: dict[str, list[float | None]]  # each live run's figures
    distance: float | None = None  # Kolmogorov and Smirnov's, between the latencies of one run in each world
    stages: dict[str, StageError] = {}  # along the median request's critical path


def judge(
    settings: dict[str, Any], simulated: Sequence[Result], measured: Sequence[Result], is_crowded: bool
) -> Cell:
    predicted, found = median_of(simulated), median_of(measured)
    runs = {figure: [figure_of(run, figure) for run in measured] for figure in FIGURES}
    cell = Cell(
        settings=settings,
        verdict="pass",
        reason="",
        simulated=predicted,
        measured=found,
        error={figure: _error(figure_of(predicted, figure), figure_of(found, figure)) for figure in FIGURES},
        spread={figure: _spread(values) for figure, values in runs.items()},
        bounds=CROWDED_BOUNDS if is_crowded else BOUNDS,
        runs=runs,
    )
    cell.verdict, cell.reason = next(_findings(cell, measured), ("pass", ""))
    return cell


def add_stages(cell: Cell, simulated: Recording, measured: Recording) -> None:
    from scipy.stats import ks_2samp

    latencies_ns = [each.latencies_ns[each.requests["outcome"] == 0] for each in (simulated, measured)]
    if all(map(len, latencies_ns)):
        cell.distance = round(float(ks_2samp(*latencies_ns, method="asymp").statistic), 4)
        ours, theirs = [median_and_tail(each)[0].stages_us for each in (simulated, measured)]
        cell.stages = {
            stage: StageError(ours[stage], theirs[stage], round(ours[stage] - theirs[stage], 3))
            for stage in STAGES
        }


def is_clearly_better(one: Cell, other: Cell) -> bool:
    """On the engine: its slowest run's p99 beat the other's fastest, or only it kept up."""
    if one.measured.saturated or other.measured.saturated:
        return not one.measured.saturated
    ours, theirs = [[p99 for p99 in cell.runs["p99"] if p99] for cell in (one, other)]
    return bool(ours and theirs) and max(ours) < min(theirs) and _is_lower(median(ours), median(theirs))


def is_no_worse(cell: Cell, rival: Cell) -> bool:
    ours, theirs = cell.measured, rival.measured
    if ours.saturated or ours.latency_us.p99 is None or ours.requests.lost_share > theirs.requests.lost_share:
        return False
    return theirs.saturated or not _is_lower(
        theirs.latency_us.p99 or ours.latency_us.p99, ours.latency_us.p99
    )


def pairs_told_apart(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Cell, bool]]:
    """Within one load: the better, the worse, and whether the simulator agrees."""
    for better, worse in permutations(cells, 2):
        if is_clearly_better(better, worse):
            ranks = [
                (each.saturated, each.latency_us.p99 or 0) for each in (better.simulated, worse.simulated)
            ]
            yield better, worse, ranks[0] < ranks[1]


def figure_of(result: Result, figure: str) -> float | None:
    if figure == "throughput":
        return result.throughput_rps
    return result.cpu.busy_cores if figure == "cpu" else result.latency_us[figure]


def median_of(runs: Sequence[Result]) -> Result:
    """Counts, and the figures of each function, are those of the middle run."""
    middle = sorted(runs, key=lambda run: (run.saturated, run.latency_us.p50 or 0))[len(runs) // 2]
    latency = [_median([run.latency_us[name] for run in runs]) for name in Latency.__struct_fields__]
    return replace(
        middle,
        throughput_rps=median(run.throughput_rps for run in runs),
        latency_us=Latency(*latency),
        percentiles_us={
            name: _median([run.percentiles_us[name] for run in runs]) for name in middle.percentiles_us
        },
        cpu=replace(
            middle.cpu,
            busy_cores=median(run.cpu.busy_cores for run in runs),
            us_per_request=_median([run.cpu.us_per_request for run in runs]),
        ),
    )


def _findings(cell: Cell, measured: Sequence[Result]) -> Iterator[tuple[Verdict, str]]:
    """The weightiest first."""
    if cell.simulated.saturated != cell.measured.saturated:
        world = "the simulator" if cell.simulated.saturated else "the engine"
        agreed = all(run.saturated == cell.measured.saturated for run in measured)
        yield "fail" if agreed else "inconclusive", f"only {world} saturated"
    if cell.measured.requests.completed < LEAST_REQUESTS:
        yield "inconclusive", f"under {LEAST_REQUESTS} requests completed; give it a longer duration"
    # A saturated run's latencies only tell how long it was.
    bounds = {"throughput": cell.bounds["throughput"]} if cell.measured.saturated else cell.bounds
    noisy = [figure for figure, bound in bounds.items() if (cell.spread[figure] or 0) > bound / 2]
    for figure, bound in bounds.items():
        errors = [_error(figure_of(cell.simulated, figure), value) for value in cell.runs[figure]]
        is_off = [error is None or abs(error) > bound for error in [cell.error[figure], *errors]]
        if all(is_off) or (is_off[0] and figure not in noisy):
            yield "fail", f"{figure} is off by over {bound:.0%}"
    for figure in noisy:
        yield "inconclusive", f"the live runs disagree by {cell.spread[figure]:.0%} at {figure}"


def _is_lower(one: float, other: float) -> bool:
    return one * (1 + LEAST_DIFFERENCE) < other


def _error(simulated: float | None, measured: float | None) -> float | None:
    return round(simulated / measured - 1, 4) if simulated is not None and measured else None


def _spread(values: Sequence[float | None]) -> float | None:
    if len(known := [value for value in values if value]) < 2:
        return None
    low, middle, high = quantiles(known, method="inclusive")
    return round((high - low) / middle, 4)


def _median(values: Sequence[float | None]) -> float | None:
    return median(known) if (known := [value for value in values if value is not None]) else None
