"""The options that several commands take."""

import functools
from collections.abc import Callable
from typing import Any

import click

from tailtwin.model.errors import InputError

Command = Callable[..., None]


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that stands for these, written one above the other."""
    return lambda command: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def assignments(texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for key, equals, _ in pairs:
        if not equals:
            raise InputError(f"{key!r} should be written as KEY=VALUE")
    return {key.strip(): value for key, _, value in pairs}


def _parsed_settings(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    from tailtwin.model.tables import parse_value

    return {key: parse_value(value) for key, value in assignments(texts).items()}


def keyed_texts(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if len(varied := assignments(texts)) < len(texts):
        raise InputError(f"--{option.name} names a key twice; give its values together, as KEY=A,B")
    return varied


def _kept_for_show(ctx: click.Context, option: click.Parameter, path: str | None) -> None:
    ctx.meta[f"tailtwin.{option.name}"] = path


def checking_outputs(command: Command) -> Command:
    """Refuses a file that cannot be written before the work, so that none is lost."""

    @functools.wraps(command)
    def checked(**options: Any) -> None:
        from tailtwin.model.files import check_outputs

        read = [path for path in (options.get("scenario"), *options.get("traces", ())) if path]
        written = [options.get(name) for name in ("output", "otlp", "timeline", "requests", "certificate")]
        check_outputs([*written, click.get_current_context().meta.get("tailtwin.report")], read)
        command(**options)

    return checked


set_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", callback=_parsed_settings, help="Override a key."
)
vary_option = click.option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B",
    callback=keyed_texts,
    help="Try each value of a key. Repeatable.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)
otlp_option = click.option("--otlp", metavar="FILE", help="Also write the spans: OTLP JSON, .jsonl or .pb.")
jobs_option = click.option("--jobs", type=int, help="Processes to use.  [default: one for each core]")
control_option = click.option("--control", required=True, metavar="PATH", help="The engine's control socket.")
host_option = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
scale_option = click.option(
    "--scale-to-host",
    is_flag=True,
    help="If it needs more cores than there are, scale cores and load together.",
)
# The files that `show` writes. The command itself is given only `output`.
output_options = stacked(
    click.option(
        "-o", "--output", metavar="FILE", help="Also save the JSON, or a table as .csv or .parquet."
    ),
    click.option(
        "--report",
        metavar="FILE.html",
        expose_value=False,
        callback=_kept_for_show,
        help="Also write one offline page, with figures.",
    ),
    click.option(
        "--figures",
        metavar="DIR",
        type=click.Path(file_okay=False, writable=True),
        expose_value=False,
        callback=_kept_for_show,
        help="Also save each figure, as SVG and PDF.",
    ),
    checking_outputs,
)
