"""The commands that run the live engine."""

from typing import Any

import click

import tailtwin
from tailtwin.terminal import (
    json_option,
    otlp_option,
    output_option,
    prints_to_stderr,
    progress_bar,
    set_option,
    show,
)

control_option = click.option("--control", required=True, metavar="PATH", help="The engine's control socket.")
scale_option = click.option(
    "--scale-to-host",
    is_flag=True,
    help="If it needs more cores than there are, scale cores and load together.",
)


@click.command()
@click.argument("scenario")
@set_option
@scale_option
@json_option
@output_option
@otlp_option
def measure(
    scenario: str, settings: dict[str, Any], as_json: bool, output: str | None, **options: Any
) -> None:
    """Run a scenario once on the live engine."""
    with prints_to_stderr(), progress_bar("Measuring") as progress:
        result = tailtwin.measure(scenario, settings, progress=progress, **options)
    show(result, as_json, output)


@click.command()
@click.argument("scenario")
@set_option
@click.option("--port", default=8080, show_default=True, help="0 takes any that is free.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--control", metavar="PATH", help="Where to make a socket for status and swap.")
@json_option
def serve(
    scenario: str, settings: dict[str, Any], port: int, host: str, control: str | None, as_json: bool
) -> None:
    """Serve a scenario's functions at POST /function/<name>, until SIGTERM or Ctrl-C."""
    from tailtwin.real.serving import serve_until_signalled
    from tailtwin.validation.measuring import with_tables

    def announce(status: Any) -> None:
        click.echo(status.to_json() if as_json else f"Serving at {status.url}/function/<name>")

    serve_until_signalled(scenario, with_tables(scenario, settings), port, host, control, announce)


@click.command()
@control_option
@json_option
def status(control: str, as_json: bool) -> None:
    """Show how a serving engine is doing."""
    show(tailtwin.status(control), as_json)
