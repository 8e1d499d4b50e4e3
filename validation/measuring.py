"""The live engine as users call it for one run. Only the simulator knows what a rate of "70%" comes to."""

import os
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

from tailtwin.model.errors import inside
from tailtwin.model.files import check_outputs
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.result import Result
from tailtwin.real import serving
from tailtwin.real.host import on_this_host, with_host_cores
from tailtwin.real.run import Progress, Run
from tailtwin.sim.capacity import with_plain_rates
from tailtwin.sim.training import table_settings
from tailtwin.traces.export import export_otlp


def with_tables(scenario: Source, set: Settings | None) -> Settings:
    """For serving: `set`, and a trained table for each threading policy that lacks one."""
    deployment = deploy(scenario, set)
    if not any(group.mid_tier for group in deployment.groups):
        return set or {}
    with inside(name_of(scenario)):
        return {**(set or {}), **table_settings(with_host_cores(deployment))}


@wraps(serving.serve)
def serve(
    scenario: Source, set: Settings | None = None, **options: Any
) -> AbstractContextManager[serving.Server]:
    return serving.serve(scenario, with_tables(scenario, set), **options)


def measure(
    scenario: Source,
    set: Settings | None = None,
    *,
    scale_to_host: bool = False,
    otlp: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Result:
    """Run a scenario once on the live engine, with the requests that `simulate` would give it.

    `otlp` is a file for its spans.
    """
    check_outputs([otlp])
    deployment = deploy(scenario, set)
    with inside(name_of(scenario)):
        deployment, scale = on_this_host(deployment, scale_to_host)
        run = Run(*with_plain_rates(deployment), scale, record=otlp is not None)
        result = run.run(progress)
    if otlp is not None:
        export_otlp(run.recording(), otlp)
    return result
