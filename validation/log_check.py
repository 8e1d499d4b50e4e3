"""Runs the shared log and its libraries under faults, a seed at a time."""

from collections.abc import Callable
from random import Random
from typing import Any

from tailtwin.logbook.engine import Engine
from tailtwin.logbook.messages import Read
from tailtwin.logbook.node import Builds
from tailtwin.logbook.sequencer import Sequencer
from tailtwin.logbook.storage import Storage
from tailtwin.model.errors import InputError, unknown
from tailtwin.model.result import Record
from tailtwin.model.units import MS
from tailtwin.validation.log_history import History
from tailtwin.validation.log_stage import Stage
from tailtwin.validation.log_workloads import Workloads

DURATION_NS = 120 * MS
MAX_SEEDS = 1_000_000


class _AcknowledgesBeforeReplication(Sequencer):
    def replicated(self, stored: dict[str, int]) -> int:
        return max(stored.values())


class _IgnoresSeals(Sequencer):
    def serves(self, term: int) -> bool:
        return self._is_member and term == len(self.terms)


class _ReportsBeforeSync(Storage):
    def when_stored(self, callback: Callable[[], object]) -> None:
        self.journal.when_durable(lambda: None)
        callback()


class _IgnoresPositions(Engine):
    def serve(self, request: Any, reply: Any) -> None:
        if isinstance(request, Read):
            request.position = 0
        super().serve(request, reply)


BUGS = {
    "ack-before-replication": Builds(sequencer=_AcknowledgesBeforeReplication),
    "ignore-seal": Builds(sequencer=_IgnoresSeals),
    "report-before-sync": Builds(storage=_ReportsBeforeSync),
    "ignore-position": Builds(engine=_IgnoresPositions),
}


class SeedResult(Record):
    seed: int
    checked: int  # records, or requests
    terms: int
    faults: list[tuple[int, str]]  # with their times in nanoseconds
    violation: str | None


class LogCheck(Record):
    seeds: int
    checked: int
    terms: int
    faults: int
    failures: list[SeedResult]

    def __str__(self) -> str:
        lines = [
            f"{self.seeds:,} seeds, {self.faults:,} faults, {self.terms:,} terms, {self.checked:,} checked: "
            f"{len(self.failures) or 'none'} failed"
        ]
        for failure in self.failures[:10]:
            story = failure.faults if self.seeds == 1 else []
            lines += [f"  {time_ns / MS:8.3f} ms  {fault}" for time_ns, fault in story]
            lines.append(f"seed {failure.seed}: {failure.violation}")
        return "\n".join(lines)


def stage_for(seed: int, bug: str | None = None, **overrides: Any) -> Stage:
    """The seed also chooses the cluster's shape and its settings. Limits are small, so that they are met."""
    pick = Random(seed).choice
    engines, storage_nodes = pick([(1, 0), (1, 3), (2, 3), (2, 3), (3, 3), (3, 4)])
    settings = {
        "storage_nodes": storage_nodes,
        "sequencers": pick([3, 3, 4]),
        "logs": pick([1, 1, 2]),
        "index_replicas": pick([None, None, 1, 2]),
        "cache": pick(["0B", "8KB", "1MB"]),
        "aux": pick([True, True, False]),
        "direct_reads": pick([True, False]),
        "segment": pick(["1KB", "4KB", "64KB"]),
        "timeout": "40ms",
        "repair": "4ms",
        "gc_interval": "5ms",
        "gc_after": "1KB",
        "retention": "10ms",
        "rerun_after": "15ms",
        "attempts": 1000,
        "faults": {
            "interval": pick(["5ms", "10ms", "25ms"]),
            "length": "exp(8ms)",
            "notice": "uniform(0s, 6ms)",
        },
    }
    return Stage(
        seed, settings | overrides, engines, pick(["adaptive", "timers"]), BUGS[bug] if bug else None
    )


def check_seed(seed: int, libraries: bool = False, bug: str | None = None) -> SeedResult:
    stage, checked, violation = stage_for(seed, bug), 0, None
    random = stage.random
    stage.lifespan = lambda function: random.randrange(30) if random.random() < 0.3 else None
    stage.twin_chance = 0.3
    try:
        checked = (Workloads if libraries else History)(stage).check(DURATION_NS)
    except Exception as error:
        violation = str(error) if isinstance(error, AssertionError) and error.args else repr(error)
    return SeedResult(seed, checked, len(stage.cluster.terms), stage.faults.story, violation)


def log_check(
    seeds: int = 100,
    first_seed: int = 0,
    *,
    libraries: bool = False,
    bug: str | None = None,
    progress: Callable[[float], object] = lambda share: None,
) -> LogCheck:
    """Check the log, or with `libraries` what is built on it. `bug` plants one, for the check to catch."""
    if bug is not None and bug not in BUGS:
        raise unknown("bug", bug, BUGS)
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds must be from 1 to {MAX_SEEDS:,}, not {seeds}")
    total = LogCheck(seeds, 0, 0, 0, [])
    for done, seed in enumerate(range(first_seed, first_seed + seeds), 1):
        result = check_seed(seed, libraries, bug)
        total.checked += result.checked
        total.terms += result.terms
        total.faults += sum(not fault.startswith("over") for _, fault in result.faults)
        total.failures += [result] if result.violation else []
        progress(done / seeds)
    return total
