"""Fits what the published runs leave unsaid, and writes it where the shipped scenarios read it.

    python -m tailtwin.validation.studies.nightcore.fit

It sees each workload's lowest and third loads and nothing else. Rerun it when the simulator's model changes.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from tailtwin.model.files import write_whole
from tailtwin.model.reading import SHIPPED
from tailtwin.validation.bench import Bench
from tailtwin.validation.headroom import run_at
from tailtwin.validation.studies.nightcore.measured import FITTED, WORKLOADS, Measured

REQUESTS = 15_000
MOST_TRIES = 6
STEP = 0.1  # of a number's logarithm, for the slopes: a smaller one would measure the runs' noise
RIDGE = 0.25  # holds a number that the runs say little about near its guess, which is from earlier fits
BEHIND_NGINX = ("social-write", "social-mixed", "movie")


class Unknown(NamedTuple):
    guess: float
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    most: float = np.inf


UNKNOWNS = {
    "hyperthread_loss": Unknown(0.41, most=0.5),  # Past a half, two threads would do less than one.
    "skew_us": Unknown(500),
    "cache_us": Unknown(66),
    "mongo_us": Unknown(210),
    "sigma": Unknown(0.5),
    "collected_sigma": Unknown(0.75, ("hotel", "hipster")),  # in languages that collect garbage
    "nginx_us": Unknown(620, BEHIND_NGINX),
    "social_us": Unknown(46, ("social-write", "social-mixed")),
    "movie_us": Unknown(30, ("movie",)),
    "hotel_us": Unknown(76, ("hotel",)),
    "distances_us": Unknown(200, ("hotel",)),
    "hipster_us": Unknown(125, ("hipster",)),
    "records_us": Unknown(70, ("hipster",)),
}


def settings_for(numbers: dict[str, float]) -> dict[str, Any]:
    """The keys of a scenario that the numbers set."""

    def wait(name: str) -> str:
        return f"lognormal(median={numbers[name]:.4g}us, sigma={numbers['sigma']:.3g})"

    def work(name: str, sigma: str) -> str:
        return f"lognormal(mean={numbers[name]:.4g}us, sigma={numbers[sigma]:.3g})"

    return {
        "platform.hyperthread_speed": round(1 - float(numbers["hyperthread_loss"]), 3),
        "load.pacing.skew": f"{numbers['skew_us']:.4g}us",
        "load.pacing.transit": f"{numbers['nginx_us']:.4g}us",
        "routines.cache_wait": [{"wait": wait("cache_us")}],
        "routines.mongo_wait": [{"wait": wait("mongo_us")}],
        "routines.social_call": [{"work": work("social_us", "sigma")}],
        "routines.movie_call": [{"work": work("movie_us", "sigma")}],
        "routines.hotel_call": [{"work": work("hotel_us", "collected_sigma")}],
        "routines.distances": [{"work": work("distances_us", "collected_sigma")}],
        "routines.hipster_call": [{"work": work("hipster_us", "collected_sigma")}],
        "routines.sixteen_records": [{"work": work("records_us", "collected_sigma")}],
    }


def misfit(run: Measured, numbers: dict[str, float]) -> np.ndarray:
    """The logarithm of simulated over measured, at p50, p90 and p99."""
    settings = settings_for(numbers)
    if run.workload not in BEHIND_NGINX:
        del settings["load.pacing.transit"]
    latency_us = run_at(run.workload, settings, run.rate_rps, REQUESTS).latency_us
    simulated_us = np.array([latency_us.p50, latency_us.p90, latency_us.p99])
    return np.log(simulated_us / 1000 / [run.p50_ms, run.p90_ms, run.p99_ms])


def _numbers(logarithms: np.ndarray) -> dict[str, float]:
    guesses = [unknown.guess for unknown in UNKNOWNS.values()]
    return dict(zip(UNKNOWNS, guesses * np.exp(logarithms), strict=True))


def fit(bench: Bench, runs: list[Measured] = FITTED) -> tuple[dict[str, float], np.ndarray]:
    """The numbers, and each run's misfit with them."""
    count = len(UNKNOWNS)
    known: dict[bytes, np.ndarray] = {}

    def misfits(logarithms: np.ndarray) -> np.ndarray:
        if logarithms.tobytes() not in known:
            known[logarithms.tobytes()] = np.array(
                bench.map(misfit, [(run, _numbers(logarithms)) for run in runs])
            )
        return known[logarithms.tobytes()]

    def slopes(logarithms: np.ndarray) -> np.ndarray:
        """Each number is varied only in the runs that use it."""
        cells = [
            (row, column)
            for column, unknown in enumerate(UNKNOWNS.values())
            for row, run in enumerate(runs)
            if run.workload in unknown.workloads
        ]
        moved = logarithms - STEP * np.eye(count)
        elsewhere = bench.map(misfit, [(runs[row], _numbers(moved[column])) for row, column in cells])
        here = misfits(logarithms)
        jacobian = np.zeros((*here.shape, count))
        for (row, column), there in zip(cells, elsewhere, strict=True):
            jacobian[row, :, column] = (here[row] - there) / STEP
        return np.vstack([jacobian.reshape(-1, count), RIDGE * np.eye(count)])

    found = least_squares(
        lambda logarithms: np.append(misfits(logarithms), RIDGE * logarithms),
        np.zeros(count),
        slopes,
        (-np.inf, [np.log(unknown.most / unknown.guess) for unknown in UNKNOWNS.values()]),
        ftol=0.01,
        max_nfev=MOST_TRIES,
    )
    return _numbers(found.x), misfits(found.x)


def as_toml(numbers: dict[str, float]) -> str:
    def written(value: Any) -> str:
        if isinstance(value, list):
            [(kind, amount)] = value[0].items()
            return f'[{{ {kind} = "{amount}" }}]'
        return f'"{value}"' if isinstance(value, str) else str(value)

    heading = (
        f"# FITTED, not measured: {len(numbers)} numbers, written by validation/studies/nightcore/fit.py.\n"
    )
    heading += 'application = "testbed.toml"\n'
    return heading + "".join(f"{key} = {written(value)}\n" for key, value in settings_for(numbers).items())


def main() -> None:
    with Bench() as bench:
        numbers, misfits = fit(bench)
    write_whole(SHIPPED / "nightcore/fitted.toml", as_toml(numbers).encode())
    print(as_toml(numbers), "Errors at p50, p90 and p99:", sep="\n")
    for run, errors in zip(FITTED, np.expm1(misfits), strict=True):
        print(f"{run.workload:13}{run.rate_rps:6}", *(f"{error:+7.1%}" for error in errors))


if __name__ == "__main__":
    main()
