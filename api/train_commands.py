"""The command that trains a threading policy's table."""

from typing import Any

import click

import tailtwin
from tailtwin.engine_commands import scale_option
from tailtwin.terminal import checking_outputs, json_option, prints_to_stderr, progress_bar, set_option, show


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
@click.option("--jobs", type=int, help="Processes to use.  [default: one for each core]")
@json_option
@click.option("-o", "--output", metavar="FILE", help="Save the table, as TOML.")
@checking_outputs
def train(scenario: str, settings: dict[str, Any], as_json: bool, output: str | None, **options: Any) -> None:
    """Find each threading model's p99 at each load, for the mutune policy."""
    with prints_to_stderr(), progress_bar("Training") as progress:
        training = tailtwin.train(scenario, settings, progress=progress, **options)
    show(training, as_json, output)
