"""Training as users call it: in the simulator on every core, or on the live engine over a small grid."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import loky
from msgspec.structs import replace
from rich.console import Group, RenderableType

from tailtwin.explore.executors import local_processes
from tailtwin.model import units
from tailtwin.model.deployment import Deployment, NodeGroup
from tailtwin.model.display import as_text, line, table, time_text
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.files import write_whole
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.result import Record
from tailtwin.model.scenario import Scenario
from tailtwin.policies.latency_table import MAX_CONFIGURATIONS, MAX_LOADS, LatencyTable
from tailtwin.policies.thread_models import Threads, threads_named
from tailtwin.sim.capacity import estimate_capacity_rps
from tailtwin.sim.training import Row, at_load, row_of, simulated_row, train_table

LIVE_LOADS = ("5%", "25%", "50%")
LIVE_GRID = {
    False: ("SIP1", "SIB1", "SIB4", "SIB16", "SDP1-4", "SDB1-4", "SDB1-16"),
    True: ("AIP1-1", "AIB1-1", "AIB2-2", "ADP1-1-1", "ADB1-1-1", "ADB1-2-2"),
}
LIVE_RUN_S = 2
FEWEST_LIVE_REQUESTS = 200


class Choice(Record):
    from_rps: float
    threads: str


class Training(Record):
    """`table` is what a threading policy takes, and `choices` is what `mutune` makes of it."""

    table: LatencyTable
    choices: list[Choice]

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, self.table.to_toml().encode())

    def view(self) -> RenderableType:
        loads_rps = self.table.loads_rps
        rows = [
            [name, *map(time_text, row), *["-"] * (len(loads_rps) - len(row))]
            for name, row in self.table.p99_us.items()
        ]
        choices = ", ".join(f"{choice.threads} from {choice.from_rps:,.0f}" for choice in self.choices)
        return Group(
            line(f"{str(self.table.source).capitalize()} p99, by calls a second.", "bold"),
            table(["threads"], [f"{load_rps:,.6g}" for load_rps in loads_rps], rows),
            line(f"\nmutune takes {choices}."),
        )

    def __str__(self) -> str:
        return as_text(self.view())


def train(
    scenario: Source,
    set: Settings | None = None,
    *,
    asynchronous: bool = False,
    loads: Sequence[float | str] = (),
    threads: Sequence[str] = (),
    group: str | None = None,
    live: bool = False,
    scale_to_host: bool = False,
    jobs: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Training:
    """Find each threading configuration's p99 at each load, for the mid-tier of `group` or else the first.

    `loads` are requests a second, or shares of the capacity. `threads` are names such as "SDB1-50".
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}")
    if len(loads) > MAX_LOADS or len(threads) > MAX_CONFIGURATIONS:
        raise InputError(
            f"a table may have {MAX_LOADS} loads and {MAX_CONFIGURATIONS} configurations at most"
        )
    configurations = list(dict.fromkeys(map(threads_named, threads or LIVE_GRID[asynchronous] * live)))
    if asynchronous and not all(each.is_asynchronous for each in configurations):
        raise InputError("threads: with asynchronous, each model must begin with A")
    asynchronous = configurations[0].is_asynchronous if configurations else asynchronous
    with inside("loads"):
        rates = [units.rate(load) for load in loads or LIVE_LOADS * live]
        if not all(rate.amount for rate in rates):
            raise InputError("each must be above 0")
    deployment = deploy(scenario, set)

    def make_rows(plain: Scenario, grid: list[Threads], loads_rps: list[float]) -> Iterator[Row]:
        with ExitStack() as cleanup:
            count = 1 if live else min(jobs or loky.cpu_count(), len(grid))
            spread = local_processes(count, cleanup).map if count > 1 else map
            one_row = partial(_measured_row if live else simulated_row, plain, loads_rps=loads_rps)
            for done, row in enumerate(spread(one_row, grid), 1):
                if progress:
                    progress(done / len(grid))
                yield row

    with inside(name_of(scenario)):
        if live or scale_to_host:
            from tailtwin.real.host import on_this_host  # Only Linux has it.

            deployment, _ = on_this_host(deployment, scale_to_host)
        mid_tier = _mid_tier(deployment, group)
        is_relative = any(rate.relative for rate in rates)
        capacity_rps = estimate_capacity_rps(deployment, asynchronous) if is_relative else 1
        loads_rps = [float(f"{rate.amount * (capacity_rps if rate.relative else 1):.6g}") for rate in rates]
        trained = train_table(deployment, mid_tier, asynchronous, loads_rps, configurations, make_rows)
        choices = [Choice(from_rps, str(best)) for from_rps, best in trained.choices("SA"[asynchronous])]
    return Training(replace(trained, source="measured" if live else "simulated"), choices)


def _mid_tier(deployment: Deployment, name: str | None) -> NodeGroup:
    groups = {group.name: group for group in deployment.groups if group.mid_tier}
    if not groups:
        raise InputError('there is no mid-tier to train; set runtime.preset = "mutune", or runtime.mid_tier')
    if name is not None and name not in groups:
        raise unknown("group with a mid-tier", name, groups)
    return groups[next(iter(groups)) if name is None else name]


def _measured_row(scenario: Scenario, threads: Threads, loads_rps: list[float]) -> Row:
    from tailtwin.real.run import Run

    return row_of(
        loads_rps,
        lambda rps: Run(
            at_load(Deployment(scenario), str(threads), rps, max(LIVE_RUN_S, FEWEST_LIVE_REQUESTS / rps))
        ).run(),
    )
