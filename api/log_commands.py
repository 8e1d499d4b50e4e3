"""The commands of the shared log."""

import sys
from typing import Any

import click

import tailtwin
from tailtwin.options import json_option, set_option
from tailtwin.terminal import FELL_SHORT, show, working


@click.command("log-node")
@click.argument("scenario")
@click.option(
    "--role", "roles", multiple=True, required=True, help="storage, sequencer or controller. Repeatable."
)
@set_option
@click.option("--control", metavar="PATH", help="Where to make a socket for swap.")
@json_option
def log_node(
    scenario: str, roles: tuple[str, ...], settings: dict[str, Any], control: str | None, as_json: bool
) -> None:
    """Run one node of a shared log's cluster, until SIGTERM or Ctrl-C."""
    tailtwin.log_node(
        scenario, roles, settings, control=control, on_ready=lambda status: show(status, as_json)
    )


@click.command("log-check")
@click.option("--seeds", default=100, show_default=True, help="How many to run.")
@click.option("--first-seed", default=0, show_default=True)
@click.option("--libraries", is_flag=True, help="Check workflows, objects and queues.")
@click.option("--bug", help="Plant one, such as ignore-seal, to see it caught.")
@json_option
def log_check(as_json: bool, **options: Any) -> None:
    """Run the shared log under simulated faults. Exits with 1 if it breaks a promise."""
    with working("Checking") as progress:
        check = tailtwin.log_check(progress=progress, **options)
    show(check, as_json)
    if check.failures:
        sys.exit(FELL_SHORT)
