"""The commands that make many runs, or look inside one."""

import sys
from collections.abc import Callable
from typing import Any

import click

import tailtwin
from tailtwin.engine_commands import scale_option
from tailtwin.terminal import (
    json_option,
    keyed_texts,
    output_option,
    prints_to_stderr,
    progress_bar,
    set_option,
    show,
    vary_option,
)

FELL_SHORT = 1


def sweep_options(command: Callable[..., None]) -> Callable[..., None]:
    options: list[Callable[..., Any]] = [
        click.option("--jobs", type=int, help="Processes to use.  [default: one for each core]"),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
        click.option("--store", metavar="DIR", help="Where to keep finished runs.  [default: your cache]"),
        click.option("--no-store", is_flag=True, help="Keep no runs, and reuse none."),
        json_option,
        output_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _sweep(
    label: str,
    function: Callable[..., Any],
    *arguments: Any,
    as_json: bool,
    output: str | None,
    store: str | None,
    no_store: bool,
    **options: Any,
) -> Any:
    with prints_to_stderr(), progress_bar(label) as progress:
        answer = function(*arguments, store=not no_store and (store or True), progress=progress, **options)
    if answer.runs_reused:
        click.echo(
            f"Runs reused from earlier sweeps: {answer.runs_reused:,}. --no-store reuses none.", err=True
        )
    show(answer, as_json, output)
    return answer


@click.command()
@click.argument("scenario")
@vary_option
@set_option
@click.option("--replications", type=int, help="Runs of each combination.  [default: 5]")
@click.option(
    "--precision", metavar="SHARE", help="Replicate until each p99 is known this closely, such as 2%."
)
@sweep_options
def compare(scenario: str, vary: dict[str, str], settings: dict[str, Any], **options: Any) -> None:
    """Simulate every combination, and rank them by p99 within each load.

    A sweep that is stopped goes on from where it was. It exits with 1 if some combinations failed.
    """
    if _sweep("Comparing", tailtwin.compare, scenario, vary, settings, **options).failures:
        sys.exit(FELL_SHORT)


@click.command()
@click.argument("scenario")
@click.option("--slo", required=True, metavar="GOAL", help="Such as 'p99<5ms', or 'p50<1ms,p99.9<20ms'.")
@click.option("--find", type=click.Choice(["cores", "nodes", "rate"]), default="cores", show_default=True)
@click.option("--group", metavar="NAME", help="The group of nodes to size, if there are several.")
@set_option
@sweep_options
def size(scenario: str, slo: str, settings: dict[str, Any], **options: Any) -> None:
    """Find the fewest cores or nodes that meet a latency goal, or the highest rate.

    It exits with 1 if nothing meets the goal.
    """
    if not _sweep("Sizing", tailtwin.size, scenario, slo, settings, **options).met:
        sys.exit(FELL_SHORT)


@click.command()
@click.argument("scenario")
@click.option(
    "--search",
    multiple=True,
    metavar="KEY=LOW..HIGH",
    callback=keyed_texts,
    help="A range of any key, or choices as KEY=A,B. Repeatable.  [default: the policies' parameters]",
)
@click.option("--objective", default="p99", show_default=True, help="mean, p50, p90, p99 or p99.9.")
@click.option("--trials", default=48, show_default=True, help="Candidates to try.")
@set_option
@sweep_options
def tune(scenario: str, search: dict[str, str], settings: dict[str, Any], **options: Any) -> None:
    """Find a policy's best parameters, and the frontier of tail against CPU."""
    _sweep("Tuning", tailtwin.tune, scenario, search, settings, **options)


@click.command()
@click.argument("scenario")
@set_option
@click.option("--timeline", metavar="FILE", help="Write a Perfetto trace; in Chrome's format, if FILE.json.")
@click.option("--live", is_flag=True, help="Run it on the live engine.")
@scale_option
@json_option
@output_option
def explain(
    scenario: str, settings: dict[str, Any], as_json: bool, output: str | None, **options: Any
) -> None:
    """Say where the time of the median request and of the slowest 1% goes."""
    with prints_to_stderr(), progress_bar("Recording") as progress:
        explanation = tailtwin.explain(scenario, settings, progress=progress, **options)
    show(explanation, as_json, output)


@click.command()
@click.argument("policy")
@set_option
@click.option("--examples", default=100, show_default=True, help="Scenarios to try.")
@click.option("--patience", default="5s", show_default=True, help="A request that takes longer has starved.")
def check(policy: str, settings: dict[str, Any], **options: Any) -> None:
    """Look for illegal decisions, deadlock, starvation and non-determinism in a POLICY, such as mine.py:Mine.

    It exits with 1 if it finds any, and prints the smallest scenario that shows it.
    """
    from tailtwin.model.tables import parse_value
    from tailtwin.testing import PolicyFailure, check_policy

    try:
        check_policy(parse_value(policy), settings, **options)
    except PolicyFailure as failure:
        click.echo(failure)
        sys.exit(FELL_SHORT)
    click.echo(f"No fault was found in {options['examples']:,} scenarios.")
