"""The command line. Each command imports what it needs, so that `--help` is quick."""

from importlib.resources import files
from typing import Any

import click

import tailtwin
from tailtwin.cluster_commands import deploy, engine, gateway
from tailtwin.engine_commands import measure, serve, status
from tailtwin.explore_commands import check, compare, explain, size, tune
from tailtwin.log_commands import log_check, log_node
from tailtwin.reproduce_commands import reproduce
from tailtwin.terminal import (
    Commands,
    json_option,
    otlp_option,
    output_option,
    prints_to_stderr,
    progress_bar,
    set_option,
    show,
)
from tailtwin.trace_commands import generate, graph, import_traces, replay
from tailtwin.train_commands import train
from tailtwin.validation_commands import calibrate, swap, validate


def _print_library(ctx: click.Context, option: click.Parameter, language: str | None) -> None:
    if language is not None:
        click.echo(files("tailtwin.real") / "libraries" / language)
        ctx.exit()


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--library",
    type=click.Choice(["c", "go"]),
    expose_value=False,
    callback=_print_library,
    help="Show the folder of the C header or the Go package, and exit.",
)
@click.version_option(package_name="tailtwin", prog_name="tailtwin")
def main() -> None:
    """Simulate microsecond-scale microservices, and find the policy with the best tail.

    A SCENARIO is a TOML file, a saved result, or the name of a shipped scenario such as compose-post.
    """


main.add_command(import_traces)
main.add_command(replay)
main.add_command(graph)
main.add_command(generate)
main.add_command(compare)
main.add_command(size)
main.add_command(tune)
main.add_command(train)
main.add_command(explain)
main.add_command(check)
main.add_command(measure)
main.add_command(calibrate)
main.add_command(validate)
main.add_command(serve)
main.add_command(gateway)
main.add_command(engine)
main.add_command(deploy)
main.add_command(status)
main.add_command(swap)
main.add_command(reproduce)
main.add_command(log_check)
main.add_command(log_node)


@main.command()
@click.argument("scenario")
@set_option
@json_option
@output_option
@otlp_option
def simulate(
    scenario: str, settings: dict[str, Any], as_json: bool, output: str | None, otlp: str | None
) -> None:
    """Run a scenario once in the simulator."""
    with prints_to_stderr(), progress_bar("Simulating") as progress:
        simulation = tailtwin.Simulation(scenario, settings, record=otlp is not None)
        result = simulation.run(progress)
    show(result, as_json, output)
    if otlp is not None:
        tailtwin.export_otlp(simulation.recording(), otlp)
