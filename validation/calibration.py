"""Measures this host's costs as a platform: the operating system's first, and then the runtime's own."""

import os
import time
from collections.abc import Callable, Collection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import psutil

from tailtwin.model.errors import InputError, unknown
from tailtwin.model.files import check_writable, write_whole
from tailtwin.model.platform import resolve_platform
from tailtwin.model.result import Record
from tailtwin.model.units import US, format_ns
from tailtwin.real.host import host_cpus
from tailtwin.real.host_costs import HostProbes
from tailtwin.validation.empties import Empties
from tailtwin.validation.extras import EXTRAS, Extras

ROUNDS = 12
BUSY_CORES = 0.1  # other programs that use more than this disturb a measurement
TWO_SPEEDS = 1.15


class Calibration(Record):
    platform: dict[str, Any]  # a `[platform]` table
    others_busy_cores: float
    speeds_us: list[float]  # a hand-off between two cores, in the fastest round and the slowest
    warnings: list[str]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a file for `platform.file`."""
        comments = "".join(f"# {text}\n" for text in ["Measured by `tailtwin calibrate`.", *self.warnings])
        write_whole(path, comments.encode() + msgspec.toml.encode({"platform": self.platform}))

    def __str__(self) -> str:
        from tailtwin.model.display import as_text
        from tailtwin.validation.display import calibration_view

        return as_text(calibration_view(self))


def calibrate(
    output: str | os.PathLike[str] | None = None,
    *,
    effort: float = 1,
    extras: Collection[str] = EXTRAS,
    progress: Callable[[float], object] | None = None,
) -> Calibration:
    """Measure this host, in about two minutes times `effort`, and write the platform to `output`.

    `extras` are those of "log", "go" and "node" to measure too. A language that is not installed is left out.
    """
    if len(cpus := host_cpus()) < 2:
        raise InputError("calibrating needs two cores, to time one waking the other")
    if not 0.01 <= effort <= 100:
        raise InputError(f"effort must be from 0.01 to 100, not {effort}")
    for extra in sorted(set(extras).difference(EXTRAS)):
        raise unknown("extra", extra, EXTRAS)
    if output is not None:
        check_writable(output)
    rounds, share_of_round = max(1, round(ROUNDS * effort)), min(1, ROUNDS * effort)
    probes, empties, others = HostProbes(cpus, share_of_round), Empties(share_of_round), []
    with TemporaryDirectory(prefix="tailtwin-") as folder:
        more = Extras(extras, share_of_round, Path(folder))
        for done in range(rounds):
            others.append(others_busy_cores())
            probes.run_round()
            if done % 2 == 0:
                empties.run_round()
            if done % 4 == 0:
                more.run_round()
            if progress:
                progress((done + 1) / rounds)
    platform = empties.with_own_costs(probes.platform())
    platform |= more.costs(platform)
    resolve_platform(platform)

    busy_cores, (fastest_ns, *_, slowest_ns) = median(others), sorted(2 * probes.speeds_ns())
    warnings = more.warnings
    if busy_cores > BUSY_CORES:
        warnings.append(f"Other programs kept {busy_cores:.2f} cores busy, so these costs are too high.")
    if slowest_ns > TWO_SPEEDS * fastest_ns:
        warnings.append(
            f"The host changed speed: a hand-off took {format_ns(fastest_ns)} to {format_ns(slowest_ns)}. "
            "These costs are the mean, and runs of very short functions will vary."
        )
    calibration = Calibration(platform, round(busy_cores, 3), [fastest_ns / US, slowest_ns / US], warnings)
    if output is not None:
        calibration.save(output)
    return calibration


def others_busy_cores(length_s: float = 0.2) -> float:
    """How much of our cores is used while we rest."""
    before = psutil.cpu_times(percpu=True)
    time.sleep(length_s)
    after = psutil.cpu_times(percpu=True)
    spent = [(sum(after[cpu]) - sum(before[cpu]), after[cpu].idle - before[cpu].idle) for cpu in host_cpus()]
    return sum(1 - idle_s / all_s for all_s, idle_s in spent if all_s)
