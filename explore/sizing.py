"""The fewest cores or nodes that meet a latency goal, or the highest load that does."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, Unpack

from rich.console import Group, RenderableType

from tailtwin.explore.answers import Answer
from tailtwin.explore.cells import Cell
from tailtwin.explore.intervals import Interval, interval
from tailtwin.explore.ranking import Row, row_fields
from tailtwin.explore.sweeping import Progress, Sweeper, Where
from tailtwin.model.deployment import Deployment, NodeGroup
from tailtwin.model.display import assumption_lines, line, rate_text, table
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.goals import LOST, Goal, parse_goals
from tailtwin.model.reading import Settings, Source, deploy, name_of, redeploy
from tailtwin.model.result import Record, Result
from tailtwin.model.runtime import MAX_CORES, MAX_NODES
from tailtwin.model.units import MAX_RATE_RPS
from tailtwin.sim.capacity import estimate_capacity_rps, with_plain_rates

if TYPE_CHECKING:
    from tailtwin.explore.drawing import Plot

LOOKS = (5, 10, 20, 40)  # replications
LOOK_CONFIDENCE = 0.99  # so that the chance of a wrong verdict at any of the looks stays under 5%
DEFAULT_LOSS = Goal(LOST, 0.001)  # Percentiles are of what completed, so no size may pass by shedding.
RATE_STEP = 1.01
LEAST_RATE_SHARE = 1 / 256  # of the capacity
LEAST_GAIN = 0.02  # Two doublings in a row that gain less show that more will not help.
USUAL_TRIALS = 8

Verdict = Literal["meets", "misses", "undecided"]


class Check(Record):
    """One goal at one size. Latencies are in microseconds."""

    figure: str
    bound: float
    value: float | None
    interval: Interval | None
    verdict: Verdict


class Trial(Row, kw_only=True):
    amount: float  # of what is being found
    verdict: Verdict
    checks: list[Check]


class Sizing(Answer, kw_only=True, tag="size"):
    """If no size is shown to meet the goal, `met` is false and what was to be found is `None`."""

    slo: str
    find: str
    met: bool
    cores: int | None  # of each node
    nodes: int | None
    rate_rps: float | None
    trials: list[Trial]  # in rising order

    @property
    def best(self) -> Trial | None:
        meeting = [trial for trial in self.trials if trial.verdict == "meets"]
        return meeting[-1 if self.find == "rate" else 0] if meeting else None

    def plots(self) -> Iterator["Plot"]:
        from tailtwin.explore.sweep_plots import sizing_plots

        return sizing_plots(self)

    def tidy_rows(self) -> list[dict[str, Any]]:
        return [trial.tidy() | {"verdict": trial.verdict} for trial in self.trials]

    def view(self) -> RenderableType:
        figures = [name for check in self.trials[0].checks for name in (check.figure, "99% interval")]
        rows = [
            [
                f"{trial.amount:,.6g}",
                *(text for check in trial.checks for text in _check_texts(check)),
                f"{trial.cpu.busy_cores:.2f}",
                trial.replications,
                trial.verdict + (": deadlock" if trial.deadlock else ": saturated" * trial.saturated),
            ]
            for trial in self.trials
        ]
        return Group(
            line(self._headline(), "bold"),
            line(""),
            table([], [self.find, *figures, "busy cores", "replications"], rows),
            *(line(f"\n{note}", "yellow") for note in self._notes()),
            *assumption_lines(self.trials[0]),
        )

    def _headline(self) -> str:
        if self.best is None:
            return f"No {'rate' if self.find == 'rate' else f'number of {self.find}'} meets {self.slo}."
        if self.find == "rate":
            return f"Up to {self.best.amount:,.6g} requests a second meet {self.slo}, with 95% confidence."
        amount = (
            f"1 {self.find[:-1]} meets" if self.best.amount == 1 else f"{self.best.amount:g} {self.find} meet"
        )
        return f"{amount} {self.slo} at {rate_text(self.best)}, with 95% confidence."

    def _notes(self) -> list[str]:
        notes = []
        if self.find != "rate" and any(trial.verdict == "undecided" for trial in self.trials):
            notes.append(
                "An undecided size is too close to the goal to tell, and may do. A longer duration helps."
            )
        roomiest = self.trials[0 if self.find == "rate" else -1]
        if not self.met and not roomiest.saturated and roomiest.checks[-1].verdict != "meets":
            notes.append("Requests are lost. If that is expected, allow it with a goal such as 'lost<5%'.")
        elif not self.met:
            notes.append("Something else holds it back. `tailtwin explain` says where the time goes.")
        return notes


def size(
    scenario: Source,
    slo: str,
    set: Settings | None = None,
    *,
    find: str = "cores",
    group: str | None = None,
    progress: Progress | None = None,
    **where: Unpack[Where],
) -> Sizing:
    """Find the fewest `cores` (of each node) or `nodes` that meet `slo`, or the highest `rate`.

    A size meets the goal only if its whole interval does. With several groups of nodes, `group` says whose.
    """
    if find not in ("cores", "nodes", "rate"):
        raise unknown("thing to find", find, ["cores", "nodes", "rate"])
    if find == "rate" and group is not None:
        raise InputError("the highest rate is that of all groups together; leave out --group")
    goals = parse_goals(slo)
    goals = sorted(goals + [DEFAULT_LOSS] * all(goal.figure != LOST for goal in goals), key=_is_loss)
    deployment = deploy(scenario, set)
    with inside(name_of(scenario)), Sweeper(**where) as sweeper:
        nodes = deployment.groups[0] if find == "rate" else _group(deployment, group)
        key = "load.rate" if find == "rate" else deployment.key_of(nodes, f"runtime.{find}")
        if find == "rate" and (not deployment.scenario.load.rates or deployment.scenario.load.steps):
            raise InputError(f'load: "{deployment.scenario.load.arrivals}" arrivals have no one rate to find')
        capacity_rps = estimate_capacity_rps(deployment) if find == "rate" else None
        plain = with_plain_rates(deployment, capacity_rps)[0]
        rates = plain.scenario.load.rates
        if find != "rate" and rates and not any(rate.amount for rate in rates):
            raise InputError("load.rate: must be above 0, or there is no latency to size for")
        trials: dict[float, Trial] = {}

        def attempt(amount: float) -> Trial:
            if amount not in trials:
                cell = Cell(redeploy(plain, {key: amount}).scenario, 0, capacity_rps)
                trials[amount] = _trial(sweeper, cell, goals, key, amount)
            if progress:
                progress(1 - 0.5 ** (3 * len(trials) / USUAL_TRIALS))
            return trials[amount]

        if capacity_rps:
            found = _highest_rate(attempt, capacity_rps)
        else:
            guess = getattr(nodes.runtime, find)
            least, most = _allowed(plain, key, guess, MAX_CORES if find == "cores" else MAX_NODES)
            found = _fewest(attempt, least, guess, most)
    sizes: dict[str, Any] = {
        "cores": nodes.runtime.cores,
        "nodes": nodes.runtime.nodes,
        "rate_rps": next(iter(trials.values())).rate_rps,
    }
    sizes["rate_rps" if find == "rate" else find] = found
    ordered = [trials[amount] for amount in sorted(trials)]
    slo = ", ".join(str(goal) for goal in goals if goal is not DEFAULT_LOSS)
    return Sizing(slo=slo, find=find, met=found is not None, trials=ordered, **sizes).made_by(sweeper)


def _allowed(deployment: Deployment, key: str, own: int, limit: int) -> tuple[int, int]:
    """The least and the most of `key` that the rest of the scenario admits: its faults, say, need nodes."""

    def is_allowed(amount: int) -> bool:
        try:
            redeploy(deployment, {key: amount})
        except InputError:
            return False
        return True

    amounts = range(limit + 1)
    least = 1 if is_allowed(1) else bisect_left(amounts, True, 1, own, key=is_allowed)
    if is_allowed(limit):
        return least, limit
    return least, bisect_left(amounts, True, own, key=lambda amount: not is_allowed(amount)) - 1


def _fewest(attempt: Callable[[float], Trial], least: int, guess: int, most: int) -> int | None:
    """Double until the goal is met, then bisect."""
    missing, enough = least - 1, guess
    misses: list[Trial] = []
    while (trial := attempt(enough)).verdict != "meets":
        misses.append(trial)
        if enough == most or (len(misses) > 2 and not _has_gained(misses[-3], trial)):
            break
        missing, enough = enough, min(2 * enough, most)
    else:
        while enough - missing > 1:
            middle = (missing + enough) // 2
            missing, enough = (missing, middle) if attempt(middle).verdict == "meets" else (middle, enough)
        return enough
    # Idle cores wake slowly, so fewer than the guess may do what more cannot.
    while guess // 2 >= least and not misses[0].saturated:
        guess //= 2
        misses[0] = attempt(guess)
        if misses[0].verdict == "meets":
            return _fewest(attempt, least, guess, most)
    return None


def _highest_rate(attempt: Callable[[float], Trial], capacity_rps: float) -> float | None:
    low, high = _rounded(capacity_rps / 2), math.inf
    while attempt(low).verdict != "meets":
        if low < capacity_rps * LEAST_RATE_SHARE:
            return None
        low, high = _rounded(low / 2), low
    while high > low * RATE_STEP and low < MAX_RATE_RPS:
        middle = _rounded(min(2 * low, MAX_RATE_RPS) if high == math.inf else math.sqrt(low * high))
        low, high = (middle, high) if attempt(middle).verdict == "meets" else (low, middle)
    return low


def _trial(sweeper: Sweeper, cell: Cell, goals: list[Goal], key: str, amount: float) -> Trial:
    """Replicate until the verdict is clear, or the last look."""
    results: list[Result] = []
    for count in LOOKS:
        results += sweeper.results(
            [cell._replace(replication=number) for number in range(len(results), count)]
        )
        checks = [_check(goal, results) for goal in goals]
        verdicts = {check.verdict for check in checks}
        verdict: Verdict = "meets" if verdicts == {"meets"} else "undecided"
        if "misses" in verdicts or any(result.saturated for result in results):
            verdict = "misses"
        if verdict != "undecided":
            break
    return Trial(**row_fields({key: amount}, results), amount=amount, verdict=verdict, checks=checks)


def _check(goal: Goal, results: list[Result]) -> Check:
    samples: list[Any] = [goal.figure_of(result) for result in results]
    if None in samples or not (bounds := interval(samples, LOOK_CONFIDENCE)):
        return Check(*goal, None, None, "misses")
    low, high = bounds
    verdict: Verdict = "meets" if high <= goal.bound else "misses" if low > goal.bound else "undecided"
    return Check(*goal, (low + high) / 2, bounds, verdict)


def _has_gained(before: Trial, after: Trial) -> bool:
    if before.saturated:
        return not after.saturated or after.throughput_rps > (1 + LEAST_GAIN) * before.throughput_rps
    return any(
        (new.value or 0) < (1 - LEAST_GAIN) * (old.value or 0)
        for old, new in zip(before.checks, after.checks, strict=True)
        if new.verdict != "meets"
    )


def _group(deployment: Deployment, name: str | None) -> NodeGroup:
    groups = {group.name: group for group in deployment.groups}
    if name is None and len(groups) > 1:
        raise InputError(f"say which group of nodes to size, with --group: {', '.join(groups)}")
    if name is not None and name not in groups:
        raise unknown("group", name, filter(None, groups))
    return deployment.groups[0] if name is None else groups[name]


def _check_texts(check: Check) -> tuple[str, str]:
    goal = Goal(check.figure, check.bound)
    if check.value is None or check.interval is None:
        return "-", "-"
    return goal.text(check.value), f"\N{PLUS-MINUS SIGN}{goal.text(check.interval[1] - check.value)}"


def _is_loss(goal: Goal) -> bool:
    return goal.figure == LOST


def _rounded(rate_rps: float) -> float:
    return float(f"{rate_rps:.4g}")
