"""The command that reruns the papers' studies."""

import click

import tailtwin
from tailtwin.terminal import json_option, output_option, prints_to_stderr, progress_bar, show


@click.command()
@click.argument("studies", nargs=-1, metavar="[STUDY]...")
@click.option("--jobs", type=int, help="Processes to use.  [default: one for each core]")
@json_option
@output_option
def reproduce(studies: tuple[str, ...], jobs: int | None, as_json: bool, output: str | None) -> None:
    """Rerun the papers' studies, and say which of their claims hold in the simulator.

    A STUDY is a paper's name, such as nightcore. With none, all are run, which takes minutes.
    """
    with prints_to_stderr(), progress_bar("Reproducing") as progress:
        reproduction = tailtwin.reproduce(*studies, jobs=jobs, progress=progress)
    show(reproduction, as_json, output)
