"""Runs each cell of a comparison in both worlds, on the same requests, and says whether they agree."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from rich.console import RenderableType

from tailtwin.explore.answers import Answer
from tailtwin.explore.combinations import Combination, Vary, combine
from tailtwin.explore.ranking import is_load_key
from tailtwin.model.certificate import Certificate
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, inside
from tailtwin.model.files import check_writable
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.recorder import Recorder
from tailtwin.model.result import Record, Result
from tailtwin.model.tables import key_parts, merged
from tailtwin.model.units import SECOND, format_ns
from tailtwin.policies.choosing import written
from tailtwin.real import run as live
from tailtwin.real.host import on_this_host
from tailtwin.sim.capacity import estimate_capacity_rps
from tailtwin.sim.environment import Environment
from tailtwin.sim.run import Run
from tailtwin.validation.calibration import BUSY_CORES, Calibration, calibrate, others_busy_cores
from tailtwin.validation.certifying import Entrant, Stamps, certify, policies_of, stamps_of
from tailtwin.validation.extras import extras_of
from tailtwin.validation.judging import (
    FIGURES,
    LEAST_REQUESTS,
    Cell,
    Verdict,
    add_stages,
    judge,
    pairs_told_apart,
)

LEAST_RUNS = 5
MOST_CELLS = 1000
MOST_INCONCLUSIVE = 0.2
CROWDED_SHARE = 0.75  # of the capacity
LONGEST_RUN_NS = 10 * SECOND  # of a steady load, unless its requests are few
ENOUGH_REQUESTS = 2 * LEAST_REQUESTS
CALIBRATION_SHARE = 0.4  # of the progress

Progress = Callable[[float], object]


class Ranking(Record):
    held: bool
    pairs_told_apart: int  # by the live runs, within a load
    misranked: list[list[dict[str, Any]]]  # the settings of the better and of the worse, as measured


class Validation(Answer, kw_only=True, tag="validate"):
    verdict: Verdict
    reason: str
    cells: list[Cell]
    ranking: Ranking
    calibration: Calibration | None  # if the scenario named no platform
    others_busy_cores: float
    shortened_from: str | None = None  # the scenario's duration, if the runs were cut short
    certificate: Certificate | None = None
    certification: str = ""  # for what the certificate is, or why there is none

    def view(self) -> RenderableType:
        from tailtwin.validation.display import validation_view

        return validation_view(self)

    def plots(self) -> Iterator[Any]:
        from tailtwin.validation.plots import validation_plots

        return validation_plots(self.cells)

    def tidy_rows(self) -> list[dict[str, Any]]:
        return [
            cell.settings
            | {"verdict": cell.verdict, "distance": cell.distance}
            | {f"{world}_{p}_us": cell[world].latency_us[p] for world in _WORLDS for p in FIGURES[:3]}
            | {f"{name}_{figure}": cell[name][figure] for name in ("error", "spread") for figure in FIGURES}
            for cell in self.cells
        ]


_WORLDS = ("simulated", "measured")


def validate(
    scenario: Source,
    vary: Vary | None = None,
    set: Settings | None = None,
    *,
    runs: int = LEAST_RUNS,
    scale_to_host: bool = False,
    certificate: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Validation:
    """Hold the simulator against the live engine, for every combination of `vary`.

    If the verdict is `pass`, `certificate` is written for the best policy that measured no worse than the
    scenario's own. A long, steady load is cut short, unless `set` or `vary` gives its `duration`.
    """
    if not LEAST_RUNS <= runs <= 1000:
        raise InputError(f"runs must be from {LEAST_RUNS} to 1,000, not {runs}")
    vary, fixed, progress = dict(vary or {}), {**(set or {})}, progress or (lambda share: None)
    if certificate is not None:
        check_writable(certificate)
        for key in vary:
            if not (is_load_key(key) or _is_policy_key(key)):
                raise InputError(f"a certificate is for one application and runtime, so {key} cannot vary")

    def lay_out(platform: dict[str, Any]) -> list[list[Combination]]:
        def fit(deployment: Deployment) -> Deployment:
            with inside(name_of(scenario)):
                own = on_this_host(deployment, scale_to_host)[0].scenario
            settings: dict[str, Any] = {"load.generator": "local", "platform": merged(platform, own.platform)}
            if own.logbook is not None:  # A live run embeds the log, so a simulated one is to as well.
                settings["logbook.storage_nodes"] = None
            return deploy(own, settings)

        return combine(scenario, vary, fixed, MOST_CELLS, fit)

    loads, calibration = lay_out({}), None  # What is wrong with the input is found before the long part.
    if not any({"preset", "file"} & each.deployment.scenario.platform.keys() for each in loads[0]):
        calibration = calibrate(
            extras=extras_of(loads[0][0].deployment),
            progress=lambda share: progress(share * CALIBRATION_SHARE),
        )
        loads = lay_out(calibration.platform)
    written_loads = loads
    if "duration" not in fixed | vary:
        loads = [list(map(_shortened, load)) for load in loads]
    shortened_from = None if loads == written_loads else str(written_loads[0][0].deployment.scenario.duration)
    replaced = None if certificate is None else _add_incumbent(loads, scenario, fixed)
    stamps = [stamps_of(each.deployment) for each in loads[0]] if replaced else []

    def scale_of(each: Combination) -> float | None:
        return on_this_host(deploy(scenario, fixed | each.settings), scale_to_host)[1]

    rounds = _Rounds([each for load in loads for each in load], scale_of)
    done = CALIBRATION_SHARE if calibration else 0
    with inside(name_of(scenario)):
        cells = rounds.run(runs, lambda share: progress(done + share * (1 - done)))
    by_load = [cells[start : start + len(loads[0])] for start in range(0, len(cells), len(loads[0]))]
    validation = conclude(by_load, median(rounds.others_busy_cores), calibration)
    validation.shortened_from = shortened_from
    if certificate is not None and replaced:
        columns = zip(loads[0], stamps, zip(*by_load, strict=True), strict=True)
        entrants = [Entrant(each.deployment, own, list(column)) for each, own, column in columns]
        validation.certificate, validation.certification = certify(entrants, replaced, validation.verdict)
        if validation.certificate:
            validation.certificate.save(certificate)
        elif Path(certificate).is_file():
            validation.certification += f" {certificate} is an earlier file, and was left as it was."
    return validation


def conclude(
    by_load: Sequence[Sequence[Cell]], busy_cores: float, calibration: Calibration | None
) -> Validation:
    cells = [cell for load in by_load for cell in load]
    pairs = [pair for load in by_load for pair in pairs_told_apart(load)]
    misranked = [[better.settings, worse.settings] for better, worse, agrees in pairs if not agrees]
    ranking = Ranking(not misranked, len(pairs), misranked)
    verdict, reason = next(_findings(cells, ranking, busy_cores))
    return Validation(
        verdict=verdict,
        reason=reason,
        cells=cells,
        ranking=ranking,
        calibration=calibration,
        others_busy_cores=round(busy_cores, 3),
    )


class _Rounds:
    """Each round runs every cell once, so that a spell of noise does not fall on one cell alone."""

    def __init__(
        self, combinations: list[Combination], scale_of: Callable[[Combination], float | None]
    ) -> None:
        self._combinations = combinations
        self._scales = list(map(scale_of, combinations))
        self.others_busy_cores: list[float] = []

    def run(self, runs: int, progress: Progress) -> list[Cell]:
        count = len(self._combinations)
        # The simulator goes first: it is quick, and refuses a handler that only the engine can run.
        simulated = [
            [self._simulation(index, noise).run() for noise in range(runs)] for index in range(count)
        ]
        measured: list[list[Result]] = [[] for _ in range(count)]
        for turn in range(runs * count):
            if turn % count == 0:
                self.others_busy_cores.append(others_busy_cores())
            measured[turn % count].append(self._live_run(turn % count).run())
            progress((turn + 1) / (runs + 1) / count)
        cells = []
        for index, (settings, deployment, capacity_rps) in enumerate(self._combinations):
            cells.append(
                judge(
                    written(settings),
                    simulated[index],
                    measured[index],
                    _is_crowded(deployment, capacity_rps),
                )
            )
            # Recording slows the engine a little, so the stages come from a run of their own.
            pair = self._simulation(index, 0, Recorder()), self._live_run(index, record=True)
            for run in pair:
                run.run()
            add_stages(cells[-1], *[run.recording() for run in pair])
            progress((runs * count + index + 1) / (runs + 1) / count)
        return cells

    def _simulation(self, index: int, noise: int, recorder: Recorder | None = None) -> Run:
        _, deployment, capacity_rps = self._combinations[index]
        noisy = deploy(deployment.scenario, {"platform.noise_seed": noise})
        return Run(noisy, Environment(), capacity_rps, recorder)

    def _live_run(self, index: int, record: bool = False) -> live.Run:
        _, deployment, capacity_rps = self._combinations[index]
        if deployment.scenario.logbook is not None:
            # As in the simulator, it starts empty: never the real one.
            deployment = deploy(
                deployment.scenario, {f"logbook.{key}": None for key in ("dir", "zookeeper", "database")}
            )
        return live.Run(deployment, capacity_rps, self._scales[index], record)


def _shortened(combination: Combination) -> Combination:
    """A run that costs the simulator a moment, as an import's does, may take the engine minutes."""
    deployment = combination.deployment
    scenario, rate_rps = deployment.scenario, deployment.scenario.load.single_rate_rps
    if not rate_rps or scenario.swaps or scenario.faults or deployment.scaled_groups:
        return combination
    duration_ns = max(LONGEST_RUN_NS, ENOUGH_REQUESTS / rate_rps * SECOND)
    if duration_ns >= deployment.duration_ns:
        return combination
    # Requests must have had the time to fill the system.
    warmup_ns = min(deployment.warmup_ns, max(duration_ns / 10, 3 * deployment.graph.latency_ns))
    settings = {"duration": format_ns(duration_ns, 2), "warmup": format_ns(warmup_ns, 2)}
    return combination._replace(deployment=deploy(scenario, settings))


def _add_incumbent(loads: list[list[Combination]], scenario: Source, fixed: Settings) -> Stamps:
    """What a candidate would replace: the scenario's own policies or, if only they run, the preset's."""
    entered = [stamps_of(each.deployment) for each in loads[0]]
    standing = {key: value for key, value in fixed.items() if not _is_policy_key(key)}
    incumbent = deploy(scenario, standing)
    if any(group.policies != incumbent.groups[0].policies for group in incumbent.groups):
        raise InputError("a swap gives every node the same policy, but the groups' policies differ")
    if all(stamps == stamps_of(incumbent) for stamps in entered):
        incumbent = deploy(scenario, standing | {"policies": {}})
    if (replaced := stamps_of(incumbent)) not in entered:
        policies = policies_of(incumbent)
        own = {
            f"policies.{kind}": policies[kind]
            for kind in policies
            if any(replaced[kind] != stamps[kind] for stamps in entered)
        }
        for load in loads:
            for each in load:  # A candidate that was set, and not varied, needs a name beside it.
                chosen = policies_of(each.deployment)
                each.settings.update({key: chosen[key.removeprefix("policies.")] for key in own})
            settings, deployment, capacity_rps = load[0]
            settings = {key: value for key, value in settings.items() if not _is_policy_key(key)} | own
            load.append(
                Combination(settings, deploy(deployment.scenario, {"policies": policies}), capacity_rps)
            )
    return replaced


def _is_policy_key(key: str) -> bool:
    return key_parts(key)[0] == "policies"


def _is_crowded(deployment: Deployment, capacity_rps: float | None) -> bool:
    """Near the capacity, where the kernel happens to place unpinned threads matters most."""
    rates_rps = [rate.amount for rate in deployment.scenario.load.rates]
    if not rates_rps or deployment.runtime.pin:
        return False
    try:
        return max(rates_rps) >= CROWDED_SHARE * (capacity_rps or estimate_capacity_rps(deployment))
    except InputError:  # Nothing limits the capacity.
        return False


def _findings(cells: list[Cell], ranking: Ranking, busy_cores: float) -> Iterator[tuple[Verdict, str]]:
    failed, unsure = [[cell for cell in cells if cell.verdict == which] for which in ("fail", "inconclusive")]
    if (failed or not ranking.held) and busy_cores > BUSY_CORES:
        yield "inconclusive", f"other programs kept {busy_cores:.2f} cores busy"
    if failed:
        yield "fail", f"{len(failed)} of {len(cells)} cells failed"
    if not ranking.held:
        yield "fail", "the simulator's ranking did not hold"
    if len(unsure) > MOST_INCONCLUSIVE * len(cells):
        yield "inconclusive", f"{len(unsure)} of {len(cells)} cells are inconclusive"
    yield "pass", f"{len(cells) - len(unsure)} of {len(cells)} cells are within their bounds"
