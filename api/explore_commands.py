"""The commands that simulate: one run, a look inside one, or many."""

import sys
from collections.abc import Callable
from typing import Any

import click

import tailtwin
from tailtwin.options import (
    checking_outputs,
    jobs_option,
    json_option,
    keyed_texts,
    otlp_option,
    output_options,
    scale_option,
    set_option,
    stacked,
    vary_option,
)
from tailtwin.terminal import FELL_SHORT, prints_to_stderr, show, working

sweep_options = stacked(
    jobs_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--store", metavar="DIR", help="Where to keep finished runs.  [default: your cache]"),
    click.option("--no-store", is_flag=True, help="Keep no runs, and reuse none."),
    json_option,
    output_options,
)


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
    with working(label) as progress:
        answer = function(*arguments, store=not no_store and (store or True), progress=progress, **options)
    if answer.runs_reused:
        click.echo(
            f"Runs reused from earlier sweeps: {answer.runs_reused:,}. --no-store reuses none.", err=True
        )
    show(answer, as_json, output)
    return answer


@click.command()
@click.argument("scenario")
@set_option
@json_option
@output_options
@otlp_option
def simulate(
    scenario: str, settings: dict[str, Any], as_json: bool, output: str | None, otlp: str | None
) -> None:
    """Run a scenario once in the simulator."""
    with working("Simulating") as progress:
        simulation = tailtwin.Simulation(scenario, settings, record=otlp is not None)
        result = simulation.run(progress)
    show(result, as_json, output)
    if otlp is not None:
        tailtwin.export_otlp(simulation.recording(), otlp)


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
@output_options
def explain(
    scenario: str, settings: dict[str, Any], as_json: bool, output: str | None, **options: Any
) -> None:
    """Say where the time of the median request and of the slowest 1% goes."""
    with working("Recording") as progress:
        explanation = tailtwin.explain(scenario, settings, progress=progress, **options)
    show(explanation, as_json, output)


@click.command()
@click.argument("policy")
@set_option
@click.option("--examples", default=100, show_default=True, help="Scenarios to try.")
@click.option("--patience", default="5s", show_default=True, help="A request that takes longer has starved.")
@json_option
def check(policy: str, settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Try a policy, such as mine.py:Mine, on made-up systems.

    It looks for illegal decisions, deadlock, starvation and non-determinism. If it finds one, it prints the
    smallest scenario that shows it, and exits with 1.
    """
    import json

    from tailtwin.model.tables import parse_value
    from tailtwin.policies.choosing import written
    from tailtwin.testing import PolicyFailure, check_policy

    problem, scenario, summary = None, None, f"No fault was found in {options['examples']:,} scenarios."
    try:
        with prints_to_stderr():
            check_policy(parse_value(policy), settings, **options)
    except PolicyFailure as failure:
        problem, scenario, summary = failure.problem, written(failure.scenario), str(failure)
    document = {"problem": problem, "summary": summary, "scenario": scenario}
    click.echo(json.dumps(document, indent=2) if as_json else summary)
    if problem:
        sys.exit(FELL_SHORT)


def _listed(ctx: click.Context, option: click.Parameter, text: str) -> list[Any]:
    from tailtwin.model.tables import parse_value

    return [parse_value(part) if option.name == "loads" else part for part in text.split(",") if part.strip()]


@click.command()
@click.argument("scenario")
@set_option
@click.option("--asynchronous", is_flag=True, help="Train the asynchronous models.")
@click.option("--loads", default="", metavar="A,B", callback=_listed, help="Rates, such as 500 or 70%.")
@click.option("--threads", default="", metavar="A,B", callback=_listed, help="Such as SIP1,SDB1-50.")
@click.option("--group", help="The group whose mid-tier it is for.  [default: the first]")
@click.option("--live", is_flag=True, help="On the live engine, over a small grid.")
@scale_option
@jobs_option
@json_option
@click.option("-o", "--output", metavar="FILE", help="Save the table, as TOML.")
@checking_outputs
def train(scenario: str, settings: dict[str, Any], as_json: bool, output: str | None, **options: Any) -> None:
    """Find each threading model's p99 at each load, for the mutune policy."""
    with working("Training") as progress:
        training = tailtwin.train(scenario, settings, progress=progress, **options)
    show(training, as_json, output)
