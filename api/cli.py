"""The command line. Each command imports what it needs, so that `--help` is quick."""

import sys
from importlib.resources import files
from typing import Any

import click

from tailtwin.cluster_commands import deploy, engine, gateway
from tailtwin.engine_commands import measure, serve, status
from tailtwin.explore_commands import check, compare, explain, simulate, size, train, tune
from tailtwin.log_commands import log_check, log_node
from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.terminal import BAD_INPUT, ENGINE_FAILED, INTERRUPTED
from tailtwin.trace_commands import generate, graph, import_traces, replay
from tailtwin.validation_commands import calibrate, reproduce, swap, validate

SECTIONS = {
    "Get a scenario": [import_traces, generate, graph],
    "Simulate": [simulate, replay, explain, compare, size, tune, train, check],
    "Check the simulator": [measure, calibrate, validate, reproduce],
    "Serve": [serve, status, swap, deploy, gateway, engine],
    "The shared log": [log_node, log_check],
}


class Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """In the order of use, each with the whole of its first sentence."""
        width = max(map(len, self.commands))
        for heading, commands in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(sys.maxsize)) for each in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, PolicyError) as error:
            click.echo(f"tailtwin: {error}", err=True)
            sys.exit(BAD_INPUT)
        except EngineError as error:
            click.echo(f"tailtwin: {error}", err=True)
            sys.exit(ENGINE_FAILED)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


def _print_library(ctx: click.Context, option: click.Parameter, language: str | None) -> None:
    if language is not None:
        click.echo(files("tailtwin.real") / "libraries" / language)
        ctx.exit()


@click.group(
    cls=Commands,
    commands=[command for section in SECTIONS.values() for command in section],
    context_settings={"help_option_names": ["-h", "--help"]},
)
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
