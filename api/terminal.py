"""What every command shows: its progress, its answer and its exit status."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

import tailtwin

FELL_SHORT = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
ENGINE_FAILED = 4
INTERRUPTED = 130


@contextmanager
def working(label: str) -> Iterator[Callable[[float], object]]:
    """Gives what takes the share that is done. Its bar is on a terminal only, and goes when the work ends."""
    with prints_to_stderr():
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
