"""Where the time of the median request and of the slowest 1% goes, and which part of it is the bottleneck."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType

from tailtwin.explore.answers import Answer
from tailtwin.explore.sweeping import Progress
from tailtwin.explore.timeline import slowest_windows, write_timeline
from tailtwin.model.critical_path import Breakdown, median_and_tail
from tailtwin.model.display import assumption_lines, headline, line, table, time_text, warnings_of
from tailtwin.model.errors import inside
from tailtwin.model.files import check_outputs
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.recorder import Recorder
from tailtwin.model.recording import STAGE_NAMES, STAGES, Recording
from tailtwin.model.result import Record, Result
from tailtwin.sim.capacity import with_plain_rates
from tailtwin.sim.environment import Environment
from tailtwin.sim.run import Run

if TYPE_CHECKING:
    from tailtwin.explore.drawing import Plot

MOST_FUNCTIONS = 10
# What a stage's time is spent on, and what to try. One that names no function is the whole node's.
_MEANINGS = {
    "queue": (
        "calls of {} waiting for a worker",
        "more workers, a higher concurrency limit or another ordering",
    ),
    "run_queue": ("threads waiting for a core", "more cores, or a concurrency limit"),
    "wake_up": ("waking idle cores", "spinning or polling (runtime.waiting)"),
    "channel": ("the runtime's messages", "a cheaper channel, or fewer calls"),
    "network": ("the network", "keeping calls on one node"),
    "work": ("the work of {}", "making it faster, or running it in parallel"),
    "wait": ("the waits of {}", "a faster backend, or overlapping them"),
}


class Cause(Record):
    """`function` is the one with most of the stage's time. Run queues, say, count over all functions."""

    stage: str
    function: str
    time_us: float
    share: float

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.stage][0].format(self.function)


class Explanation(Answer, kw_only=True, tag="explain"):
    median: Breakdown
    tail: Breakdown
    bottleneck: Cause | None  # the largest part of the tail; None if no request took any time
    tail_growth: Cause | None  # the largest part of what the tail takes beyond the median
    one_in: int  # of the requests was recorded
    result: Result

    def plots(self) -> Iterator["Plot"]:
        from tailtwin.explore.run_plots import breakdown_plots, result_plots

        yield from breakdown_plots(self.median, self.tail)
        yield from result_plots(self.result)

    def tidy_rows(self) -> list[dict[str, Any]]:
        return [
            {"requests": band, "function": function, "stage": stage, "time_us": time_us}
            for band in ("median", "tail")
            for function, stages_us in self[band].functions.items()
            for stage, time_us in stages_us.items()
        ]

    def view(self) -> RenderableType:
        bands = {"median": self.median, "slowest 1%": self.tail}
        rows = [_stage_row(name, band.stages_us) for name, band in bands.items()]
        for name, band in bands.items():
            rows += [[], [f"{name}, by function"]]
            rows += [_stage_row(f"  {function}", own) for function, own in band.functions.items()][
                :MOST_FUNCTIONS
            ]
        sample = f"From a fair sample of one request in {self.one_in}. " * (self.one_in > 1)
        return Group(
            line(self._verdict(), "bold"),
            line(f"{headline(self.result)} {sample}Means along the critical path:\n"),
            table([""], ["total", *STAGE_NAMES.values()], rows),
            *(line(f"\n{warning}", "yellow") for warning in warnings_of(self.result)),
            *assumption_lines(self.result),
        )

    def _verdict(self) -> str:
        bottleneck, growth = self.bottleneck, self.tail_growth
        if bottleneck is None:
            return "No request that took any time completed, so there is nothing to explain."
        verdict = (
            f"The bottleneck is {bottleneck.meaning}: {bottleneck.share:.0%} of the time of the slowest 1%. "
            f"Try {_MEANINGS[bottleneck.stage][1]}."
        )
        if growth and growth.meaning != bottleneck.meaning:
            verdict += f"\nOf what they take beyond the median, {growth.share:.0%} is {growth.meaning}."
        return verdict


def explain(
    scenario: Source,
    set: Settings | None = None,
    *,
    live: bool = False,
    scale_to_host: bool = False,
    timeline: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Explanation:
    """Run a scenario once, recorded: in the simulator or, if `live`, on the engine.

    `timeline` is a file for a Perfetto trace of its slowest requests.
    """
    check_outputs([timeline])
    deployment, scale = deploy(scenario, set), None
    with inside(name_of(scenario)):
        if live or scale_to_host:
            from tailtwin.real.host import on_this_host  # Only Linux has the live engine.

            deployment, scale = on_this_host(deployment, scale_to_host)
        deployment, capacity_rps = with_plain_rates(deployment)
        if live:
            from tailtwin.real.run import Run as LiveRun

            run: Run | LiveRun = LiveRun(deployment, capacity_rps, scale, record=True)
        else:
            run = Run(deployment, Environment(), capacity_rps, Recorder())
        result, recording = run.run(progress), run.recording()
        if timeline is not None and not live:
            # Which stretches matter is known only now, and the same seed gives the same run again.
            again = Run(deployment, Environment(), capacity_rps, Recorder())
            recording = replace(recording, slices=again.watch_cores(slowest_windows(recording)))
    if timeline is not None:
        write_timeline(recording, timeline)
    return explanation_of(result, recording)


def explanation_of(result: Result, recording: Recording) -> Explanation:
    """For a run of either world that you have recorded yourself."""
    median, tail = median_and_tail(recording)
    return Explanation(
        median=median,
        tail=tail,
        bottleneck=_largest(tail.functions, {}),
        tail_growth=_largest(tail.functions, median.functions),
        one_in=recording.one_in,
        result=result,
    )


def _largest(functions: dict[str, dict[str, float]], less: dict[str, dict[str, float]]) -> Cause | None:
    causes, total_us = [], 0.0
    for stage in STAGES if functions else ():
        times_us = {name: own[stage] for name, own in functions.items()}
        for name, own in less.items():
            times_us[name] = times_us.get(name, 0) - own[stage]
        function = max(times_us, key=times_us.__getitem__)
        time_us = times_us[function] if "{}" in _MEANINGS[stage][0] else sum(times_us.values())
        causes.append((time_us, stage, function))
        total_us += sum(times_us.values())
    if total_us <= 0:
        return None
    time_us, stage, function = max(causes)
    return Cause(stage, function, round(time_us, 6), round(min(1, time_us / total_us), 4))


def _stage_row(name: str, stages_us: dict[str, float]) -> list[str]:
    return [name, *(time_text(time_us or None) for time_us in [sum(stages_us.values()), *stages_us.values()])]
