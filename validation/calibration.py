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
from tailtwin.model.tables import key_parts, merged, set_key
from tailtwin.model.units import US, format_ns
from tailtwin.real.host import host_cpus
from tailtwin.real.host_costs import HostProbes
from tailtwin.sim.simulation import simulate
from tailtwin.validation.extras import EXTRAS, Extras
from tailtwin.validation.measuring import measure

ROUNDS = 12
BUSY_CORES = 0.1  # other programs that use more than this disturb a measurement
TWO_SPEEDS = 1.15
CHAIN_CALLS = 8
EMPTY_RATE_RPS = 2000
PAYLOADS = {"per_kb": "48KB", "per_kb_beyond": "512KB"}  # that show these costs of a ring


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
    """Measure this host, in about `effort` minutes, and write the platform to `output`.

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
    rounds = max(1, round(ROUNDS * effort))
    probes, empties, others = HostProbes(cpus, min(1, ROUNDS * effort)), _Empties(effort), []
    with TemporaryDirectory(prefix="tailtwin-") as folder:
        more = Extras(extras, min(1, ROUNDS * effort), Path(folder))
        for done in range(rounds):
            others.append(others_busy_cores())
            probes.run_round()
            if done % 2 == 0:
                empties.run_round()
            if done % 4 == 0:
                more.run_round()
            if progress:
                progress((done + 1) / rounds)
    platform = probes.platform()
    platform = empties.with_own_costs(platform)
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


async def _nothing(ctx: Any, payload: bytes) -> bytes:
    return b""


class _Empties:
    """Functions that do nothing. What they take beyond the operating system's costs is the runtime's own.

    They poll: wake-ups vary from minute to minute by more than the whole of those costs.
    """

    def __init__(self, effort: float) -> None:
        calls = {"steps": [{"call": "leaf"}] * CHAIN_CALLS}
        applications: dict[str, dict[str, Any]] = {
            "leaf": {"leaf": {"steps": []}},
            "chain": {"chain": calls, "leaf": {"steps": []}},
            "handler": {"chain": calls, "leaf": {"handler": _nothing}},
        }
        self._scenarios = {
            name: {
                "functions": functions,
                "warmup": "100ms",
                "duration": f"{min(1, ROUNDS * effort) * 500:.0f}ms",
                "load": {"rate": EMPTY_RATE_RPS, "generator": "local"},
                "runtime": {"cores": 2, "pin": True, "waiting": "poll"},
            }
            for name, functions in applications.items()
        }
        # Unpinned, since much of what its lock costs is that its threads take it on different cores.
        # It cannot poll, so clients enough to keep the cores from idling stand in for that.
        self._scenarios["mid-tier"] = self._scenarios["chain"] | {
            "runtime": {"preset": "mutune", "cores": 2, "workers": 1},
            "load": {"arrivals": "closed", "clients": 4, "generator": "local"},
            "policies": {"threading": "SIB4"},
        }
        for cost, size in PAYLOADS.items():
            self._scenarios[cost] = self._scenarios["leaf"] | {
                "functions": {"leaf": {"steps": [], "input_size": size, "output_size": size}},
                "load": {"arrivals": "closed", "clients": 1, "generator": "local"},
            }
        self._measured_us: dict[str, list[float]] = {name: [] for name in self._scenarios}

    def run_round(self) -> None:
        for name, scenario in self._scenarios.items():
            self._measured_us[name].append(measure(scenario).latency_us.p50 or 0)

    def with_own_costs(self, platform: dict[str, Any]) -> dict[str, Any]:
        costs = dict.fromkeys(("generator", "gateway", "dispatch", "worker", "handler"), "0ns")
        left_ns = {name: self._left_ns(name, platform | costs) for name in ("leaf", "chain", "handler")}
        # A call within the node is two messages for the dispatcher and two for workers. A request has three
        # of those, and two each for the gateway and the generator.
        inner_ns = max(0, left_ns["chain"] - left_ns["leaf"]) / CHAIN_CALLS / 4
        outer_ns = max(0, left_ns["leaf"] - 3 * inner_ns) / 4
        handler_ns = max(0, left_ns["handler"] - left_ns["chain"]) / CHAIN_CALLS
        own_ns = (outer_ns, outer_ns, inner_ns, inner_ns, handler_ns)
        costs = {key: f"{round(cost_ns)}ns" for key, cost_ns in zip(costs, own_ns, strict=True)}
        platform = merged(platform, costs)
        for name, key in [*((cost, f"ring.{cost}") for cost in PAYLOADS), ("mid-tier", "server_lock")]:
            set_key(platform, key_parts(key), self._cost_of(name, platform, key))
        return platform

    def _cost_of(self, name: str, platform: dict[str, Any], key: str) -> str:
        """How often a request pays that cost, or waits for it, is the simulator's to say."""
        free_ns, paid_ns = [
            self._left_ns(name, platform, {f"platform.{key}": cost}) for cost in ("0s", "1us")
        ]
        return f"{round(US * max(0, free_ns) / max(US, free_ns - paid_ns))}ns"

    def _left_ns(self, name: str, platform: dict[str, Any], settings: dict[str, str] | None = None) -> float:
        simulated_us = simulate(self._scenarios[name] | {"platform": platform}, settings).latency_us.p50 or 0
        return (median(self._measured_us[name]) - simulated_us) * US
