"""The commands that run the live engine on many hosts, and change what it serves."""

from typing import Any

import click

import tailtwin
from tailtwin.engine_commands import serve_and_announce, serving_options
from tailtwin.options import control_option, host_option, json_option, set_option
from tailtwin.terminal import show

secret_option = click.option(
    "--secret-file", required=True, metavar="FILE", help="The secret that gateways and engines share."
)
zookeeper_option = click.option(
    "--zookeeper", metavar="HOST:PORT[/ROOT]", help="Where the engines and the application are listed."
)


@click.command()
@click.argument("scenario")
@secret_option
@click.option("--engine", "engines", multiple=True, metavar="HOST:PORT", help="An engine to use. Repeatable.")
@zookeeper_option
@click.option(
    "--scale-command", metavar="COMMAND", help="Run with `start GROUP` or `stop ADDRESS` by the scaler."
)
@serving_options
def gateway(
    secret_file: str,
    engines: tuple[str, ...],
    zookeeper: str | None,
    scale_command: str | None,
    **options: Any,
) -> None:
    """Serve a scenario's functions from engines elsewhere, until SIGTERM or Ctrl-C."""
    from tailtwin.real.cluster import cluster_of

    serve_and_announce(cluster=cluster_of(secret_file, engines, zookeeper, scale_command), **options)


@click.command()
@click.argument("scenario")
@secret_option
@set_option
@click.option("--port", default=9000, show_default=True, help="0 takes any that is free.")
@host_option
@click.option("--group", metavar="NAME", help="Which of the scenario's groups it is of.")
@zookeeper_option
@click.option("--advertise", metavar="HOST", help="Its name in ZooKeeper.  [default: --host]")
@json_option
def engine(scenario: str, settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Run one node's functions for gateways, until SIGTERM or Ctrl-C."""
    from tailtwin.real.cluster import engine_until_signalled

    def announce(running: Any) -> None:
        click.echo(running.to_json() if as_json else f"Waiting for gateways at {running.address}")

    engine_until_signalled(scenario, settings, announce, **options)


@click.command()
@click.argument("scenario")
@set_option
@control_option
@json_option
def deploy(scenario: str, settings: dict[str, Any], control: str, as_json: bool) -> None:
    """Add or replace the functions of a serving engine or gateway, and drop no request."""
    show(tailtwin.deploy(scenario, settings, control=control), as_json)
