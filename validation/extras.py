"""Calibrates what only some applications have: the shared log, and workers in Go or Node.js."""

import shutil
import subprocess
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from statistics import median
from typing import Any

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import EngineError
from tailtwin.model.languages import PLATFORM_KEYS, language_of
from tailtwin.model.result import Result
from tailtwin.model.units import US
from tailtwin.real.disk_costs import syncs_ns
from tailtwin.real.host_costs import FREEZE_NS, distribution_of
from tailtwin.real.programs import LIBRARIES
from tailtwin.sim.simulation import simulate
from tailtwin.validation.measuring import measure

EXTRAS = ("log", *PLATFORM_KEYS.values())
RATE_RPS = 2000
SMALL_BYTES, LARGE_BYTES = 256, 65536


def extras_of(deployment: Deployment) -> set[str]:
    languages = {language_of(function.handler) for function in deployment.scenario.functions.values()}
    log = set() if deployment.scenario.logbook is None else {"log"}
    return log | {key for language, key in PLATFORM_KEYS.items() if language in languages}


class Extras:
    """Each is timed in a function that does nothing else."""

    def __init__(self, wanted: Collection[str], effort: float, folder: Path) -> None:
        """`effort` is up to 1. A language's probe is made in `folder`."""
        self.warnings: list[str] = []
        self._effort = effort
        self._probes: dict[str, dict[str, Any]] = {}
        self._results: dict[str, list[Result]] = defaultdict(list)
        self._syncs_ns: dict[int, list[int]] = defaultdict(list)
        for key, make in (("go", _go_probe), ("node", _node_probe)):
            if key in wanted and shutil.which(key):
                try:
                    self._probes[key] = self._scenario({"handler": make(folder)}, waiting="block")
                except subprocess.CalledProcessError as error:
                    cause = " ".join(error.stderr.split())
                    self.warnings.append(f"`{key}` is not measured, as its probe cannot be built: {cause}")
        if self._probes:  # It blocks as they must, so that only the language differs.
            self._probes["nothing"] = self._scenario({"steps": []}, waiting="block")
        if "log" in wanted:
            self._probes["log"] = self._scenario({"steps": [{"append": "0B"}]}) | {"logbook": {}}

    def run_round(self) -> None:
        for name, scenario in list(self._probes.items()):
            try:
                self._results[name].append(measure(scenario))
            except EngineError as error:
                if name not in PLATFORM_KEYS.values():
                    raise
                self.warnings.append(f"`{name}` is not measured, as its probe cannot be run: {error}")
                del self._probes[name], self._results[name]
        for size_bytes, count in ((SMALL_BYTES, 500), (LARGE_BYTES, 50)) if "log" in self._probes else ():
            self._syncs_ns[size_bytes] += syncs_ns(size_bytes, round(count * self._effort))

    def costs(self, platform: dict[str, Any]) -> dict[str, Any]:
        """`platform` has all the other costs."""
        cpu_ns = {
            name: median(result.cpu.us_per_request or 0 for result in results) * US
            for name, results in self._results.items()
        }
        costs: dict[str, Any] = {
            key: f"{max(0, round(cpu_ns[key] - cpu_ns['nothing']))}ns"
            for key in PLATFORM_KEYS.values()
            if key in cpu_ns
        }
        return costs | ({"log": self._log_costs(platform)} if "log" in self._probes else {})

    def _log_costs(self, platform: dict[str, Any]) -> dict[str, str]:
        """What an empty append takes beyond the platform's costs and the disk's is the log's own code."""
        from scipy.optimize import brentq

        small_ns, large_ns = self._syncs_ns[SMALL_BYTES], self._syncs_ns[LARGE_BYTES]
        per_byte_ns = max(0, median(large_ns) - median(small_ns)) / (LARGE_BYTES - SMALL_BYTES)
        disk = {
            "sync": distribution_of([time_ns for time_ns in small_ns if time_ns < FREEZE_NS] or small_ns),
            "write_per_kb": f"{round(1024 * per_byte_ns)}ns",
        }
        measured_us = median(result.latency_us.p50 or 0 for result in self._results["log"])

        def costs(inner_us: float) -> dict[str, str]:
            return disk | {"inner": f"{round(inner_us * US)}ns"}

        def left_us(inner_us: float) -> float:
            result = simulate(self._probes["log"] | {"platform": platform | {"log": costs(inner_us)}})
            return measured_us - (result.latency_us.p50 or 2 * measured_us)  # It may have saturated.

        # An append pays it at least once, so it is no more than all that is left.
        most_us = max(0, left_us(0))
        return costs(brentq(left_us, 0, most_us, xtol=0.5) if most_us and left_us(most_us) < 0 else most_us)

    def _scenario(self, leaf: dict[str, Any], **runtime: str) -> dict[str, Any]:
        length = f"{self._effort * 500:.0f}ms"  # The warm-up is as long, for Node.js to compile its hot code.
        return {
            "functions": {"leaf": leaf},
            "warmup": length,
            "duration": length,
            "load": {"rate": RATE_RPS, "generator": "local"},
            "runtime": {"cores": 2} | runtime,
        }


def _go_probe(folder: Path) -> str:
    command = ["go", "build", "-buildvcs=false", "-o", str(folder / "nothing"), "./nothing"]
    subprocess.run(command, cwd=LIBRARIES / "go", check=True, capture_output=True, text=True)
    return str(folder / "nothing")


def _node_probe(folder: Path) -> str:
    (folder / "nothing.mjs").write_text("export default async () => {};\n")
    return str(folder / "nothing.mjs")
