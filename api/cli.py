"""The command line. Each command imports what it needs, so that `--help` is quick."""

from typing import Any

import click

import tailtwin
from tailtwin.engine_commands import measure, serve, status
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
    vary_option,
)
from tailtwin.trace_commands import generate, graph, import_traces, replay


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tailtwin", prog_name="tailtwin")
def main() -> None:
    """Simulate microsecond-scale microservices, and find the policy with the best tail.

    A SCENARIO is a TOML file, a saved result, or the name of a shipped scenario such as compose-post.
    """


main.add_command(import_traces)
main.add_command(replay)
main.add_command(graph)
main.add_command(generate)
main.add_command(measure)
main.add_command(serve)
main.add_command(status)
main.add_command(reproduce)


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


@main.command()
@click.argument("scenario")
@vary_option
@set_option
@click.option("--replications", default=5, show_default=True, help="Runs of each combination.")
@click.option("--jobs", type=int, help="Processes to use.  [default: one for each core]")
@json_option
@output_option
def compare(
    scenario: str,
    vary: dict[str, str],
    settings: dict[str, Any],
    as_json: bool,
    output: str | None,
    **options: Any,
) -> None:
    """Simulate every combination, and rank them by p99 within each load."""
    with prints_to_stderr(), progress_bar("Comparing") as progress:
        comparison = tailtwin.compare(scenario, vary, settings, progress=progress, **options)
    show(comparison, as_json, output)
