"""The commands that run the live engine."""

from typing import Any

import click

import tailtwin
from tailtwin.options import (
    control_option,
    host_option,
    json_option,
    otlp_option,
    output_options,
    scale_option,
    set_option,
    stacked,
)
from tailtwin.terminal import show, working


@click.command()
@click.argument("scenario")
@set_option
@scale_option
@json_option
@output_options
@otlp_option
def measure(
    scenario: str, settings: dict[str, Any], as_json: bool, output: str | None, **options: Any
) -> None:
    """Run a scenario once on the live engine."""
    with working("Measuring") as progress:
        result = tailtwin.measure(scenario, settings, progress=progress, **options)
    show(result, as_json, output)


serving_options = stacked(
    set_option,
    click.option("--port", default=8080, show_default=True, help="0 takes any that is free."),
    host_option,
    click.option("--grpc-port", type=click.IntRange(0, 65535), help="Serve gRPC too, on this port."),
    click.option("--control", metavar="PATH", help="Where to make a socket for status, swap and deploy."),
    json_option,
)


def serve_and_announce(scenario: str, settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    from tailtwin.real.serving import serve_until_signalled
    from tailtwin.validation.measuring import with_tables

    def announce(status: Any) -> None:
        grpc = f"gRPC at {status.grpc}, and HTTP " if status.grpc else ""
        click.echo(status.to_json() if as_json else f"Serving {grpc}at {status.url}/function/<name>")

    serve_until_signalled(scenario, with_tables(scenario, settings), on_ready=announce, **options)


@click.command()
@click.argument("scenario")
@serving_options
def serve(**options: Any) -> None:
    """Serve a scenario's functions at POST /function/<name>, until SIGTERM or Ctrl-C."""
    serve_and_announce(**options)


@click.command()
@control_option
@json_option
def status(control: str, as_json: bool) -> None:
    """Show how a serving engine is doing."""
    show(tailtwin.status(control), as_json)
