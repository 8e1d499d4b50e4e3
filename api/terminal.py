"""What every command has in common: its options, its progress bar, its output and its errors."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

import tailtwin
from tailtwin.model.errors import EngineError, InputError, PolicyError

BAD_INPUT = 2
ENGINE_FAILED = 4
INTERRUPTED = 130


class Commands(click.Group):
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


def checking_outputs(command: Callable[..., None]) -> Callable[..., None]:
    """Before the work, so that none is lost."""

    @functools.wraps(command)
    def checked(**options: Any) -> None:
        from tailtwin.model.files import check_outputs

        read = [path for path in (options.get("scenario"), *options.get("traces", ())) if path]
        written = [options.get(name) for name in ("output", "otlp", "timeline", "requests", "certificate")]
        check_outputs([*written, click.get_current_context().meta.get("tailtwin.report")], read)
        command(**options)

    return checked


def output_option(command: Callable[..., None]) -> Callable[..., None]:
    """The files that `show` writes. The command itself is given only `output`."""
    command = checking_outputs(command)
    for name, metavar, about in (
        ("--figures", "DIR", "Also save each figure, as SVG and PDF."),
        ("--report", "FILE.html", "Also write one offline page, with figures."),
    ):
        command = click.option(
            name, metavar=metavar, help=about, expose_value=False, callback=_kept_for_show
        )(command)
    return click.option("-o", "--output", metavar="FILE", help="Also save the JSON document.")(command)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], object]]:
    """On a terminal only, and gone when the work is done."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """What a user's policy or handler prints must not land in the JSON, from this process or a child."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def show(record: Any, as_json: bool, output: str | None = None) -> None:
    """Print first: a result that cannot be saved is then not lost."""
    click.echo(record.to_json() if as_json else str(record))
    if output is not None:
        record.save(output)
    ctx = click.get_current_context()
    if (page := ctx.meta.get("tailtwin.report")) is not None:
        tailtwin.report(
            record, page, title=f"tailtwin {ctx.info_name} {ctx.params.get('scenario') or ''}".strip()
        )
    if (folder := ctx.meta.get("tailtwin.figures")) is not None:
        tailtwin.save_figures(record, folder)
