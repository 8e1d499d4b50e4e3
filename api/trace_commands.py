"""The commands that read traces."""

from typing import Any

import click

import tailtwin
from tailtwin.options import (
    assignments,
    checking_outputs,
    json_option,
    otlp_option,
    output_options,
    scale_option,
    set_option,
    stacked,
)
from tailtwin.terminal import show, working


def _by_name(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    return {name.strip(): amount for name, _, amount in (text.rpartition("=") for text in texts)}


trace_options = stacked(
    click.argument("traces", nargs=-1, required=True),
    click.option(
        "--cpu-share",
        multiple=True,
        metavar="[NAME=]SHARE",
        callback=_by_name,
        help="How much of own time was on a core: for all, or for a function or service.",
    ),
    click.option(
        "--cpu-use",
        multiple=True,
        metavar="[NAME=]AMOUNT",
        callback=_by_name,
        help="Measured CPU use: busy cores (1.5), or time for each request (300us).",
    ),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=HEADER[:UNIT]",
        callback=lambda ctx, option, texts: assignments(texts),
        help="The column for trace, span, parent, service, operation, kind, start, end or duration.",
    ),
    click.option("--time-unit", metavar="ns|us|ms|s", help="Of a table's times, where headers do not say."),
)


@click.command("import")
@click.option("-o", "--output", metavar="FILE", help="The scenario to write. Its tape goes beside it.")
@trace_options
@click.option("--steps-only", is_flag=True, help="Write no tape. The fit is slower and rougher.")
@json_option
def import_traces(traces: tuple[str, ...], output: str | None, as_json: bool, **options: Any) -> None:
    """Fit a scenario to traces: files, folders, or - for standard input.

    Reads Jaeger, OTLP, Zipkin, Alibaba's call graphs, Azure Functions, and tables in CSV or Parquet.
    """
    imported = tailtwin.import_traces(traces, output, **options)
    if output is None:
        imported.scenario.pop("tape", None)  # It ends with this process.
    show(imported, as_json)
    if output is None and not as_json:
        click.echo("Nothing was written: -o app.toml writes the scenario.")


@click.command()
@click.option("--scenario", help="Gives the runtime, the platform, the policies and the functions' settings.")
@set_option
@click.option("--speed", type=float, help="Bring the arrivals this many times closer.")
@click.option("--rate", help="Loop the requests at this rate, such as 2000 or 70%.")
@click.option("--live", is_flag=True, help="On the live engine, not in the simulator.")
@scale_option
@click.option(
    "--requests", metavar="FILE", help="Write each request's latencies: CSV, .parquet, .json or .jsonl."
)
@trace_options
@json_option
@output_options
@otlp_option
def replay(traces: tuple[str, ...], settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Rerun each recorded request, with its own tree, times and arrival."""
    with working("Replaying") as progress:
        result = tailtwin.replay(traces, set=settings, progress=progress, **options)
    show(result, as_json)


@click.command()
@click.argument("scenario")
@set_option
@click.option("-o", "--output", metavar="FILE", help="Also draw it (.svg), or write .dot, .graphml or .json.")
@json_option
@checking_outputs
def graph(scenario: str, settings: dict[str, Any], output: str | None, as_json: bool) -> None:
    """Show which functions call which, and how often."""
    from tailtwin.traces import graph_views, graphs

    calls = graphs.call_graph(scenario, settings)
    if output is not None:
        graphs.save_graph(calls, output)
    click.echo(graphs.as_json(calls).decode() if as_json else graph_views.as_table(calls))


@click.command()
@click.option("--services", default=1000, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("-o", "--output", metavar="FILE", required=True, help="The scenario to write.")
@json_option
def generate(services: int, seed: int, output: str, as_json: bool) -> None:
    """Make up a large application of production-like shape."""
    import json

    scenario = tailtwin.generate(services, seed, output)
    summary = (
        f"Wrote {output}: {services:,} services, of which {len(scenario['load']['mix']):,} take requests."
    )
    click.echo(json.dumps(scenario, indent=2) if as_json else summary)
