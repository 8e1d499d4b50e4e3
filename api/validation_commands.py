"""The commands that hold the simulator against this host and the papers, and swap the winner in."""

import sys
from typing import Any

import click

import tailtwin
from tailtwin.options import (
    assignments,
    control_option,
    jobs_option,
    json_option,
    output_options,
    scale_option,
    set_option,
    vary_option,
)
from tailtwin.terminal import FELL_SHORT, INCONCLUSIVE, prints_to_stderr, show, working

EXIT_OF_VERDICT = {"pass": 0, "fail": FELL_SHORT, "inconclusive": INCONCLUSIVE}


@click.command()
@click.option("-o", "--output", metavar="FILE", help="The platform to write, for platform.file.")
@click.option("--effort", default=1.0, show_default=True, help="1 takes about two minutes.")
@json_option
def calibrate(output: str | None, effort: float, as_json: bool) -> None:
    """Measure this host's costs. Run nothing else meanwhile."""
    with working("Calibrating") as progress:
        calibration = tailtwin.calibrate(output, effort=effort, progress=progress)
    show(calibration, as_json)


@click.command()
@click.argument("scenario")
@vary_option
@set_option
@click.option("--runs", default=5, show_default=True, help="Live runs of each combination.")
@click.option("--certificate", metavar="FILE", help="Write one for the best policy that earns it.")
@scale_option
@json_option
@output_options
def validate(
    scenario: str,
    vary: dict[str, str],
    settings: dict[str, Any],
    as_json: bool,
    output: str | None,
    **options: Any,
) -> None:
    """Hold the simulator against the live engine.

    It calibrates first if the scenario names no platform. The exit status is 0 for a pass, 1 for a fail, and
    3 if the runs were too noisy or too short to tell.
    """
    with working("Validating") as progress:
        validation = tailtwin.validate(scenario, vary, settings, progress=progress, **options)
    show(validation, as_json, output)
    sys.exit(EXIT_OF_VERDICT[validation.verdict])


@click.command()
@click.argument("policies", nargs=-1, required=True, metavar="KIND=POLICY...")
@control_option
@click.option("--certificate", metavar="FILE", help="What `validate` wrote for this policy.")
@click.option("--force", is_flag=True, help="Swap without a certificate that matches.")
@click.option("--guard", metavar="GOAL", help="Roll back if the engine then misses this, such as 'p99<5ms'.")
@click.option("--watch", default="5min", show_default=True, help="For how long the guard watches.")
@json_option
def swap(policies: tuple[str, ...], control: str, as_json: bool, **options: Any) -> None:
    """Change a policy in a serving engine, as in ordering=mine.py:Mine.

    Parameters follow their policy, as in concurrency=fixed concurrency.limit=4.
    """
    from tailtwin.model.tables import key_parts, parse_value, set_key

    tables: dict[str, Any] = {}
    for key, value in assignments(policies).items():
        set_key(tables, ["policies", *key_parts(key.removeprefix("policies."))], parse_value(value))
    with prints_to_stderr():
        swaps = tailtwin.swap(control, tables["policies"], **options)
    show(swaps, as_json)


@click.command()
@click.argument("studies", nargs=-1, metavar="[STUDY]...")
@jobs_option
@json_option
@output_options
def reproduce(studies: tuple[str, ...], jobs: int | None, as_json: bool, output: str | None) -> None:
    """Rerun the papers' studies, and say which of their claims hold in the simulator.

    A STUDY is a paper's name, such as nightcore. With none, all are run, which takes minutes.
    """
    with working("Reproducing") as progress:
        reproduction = tailtwin.reproduce(*studies, jobs=jobs, progress=progress)
    show(reproduction, as_json, output)
