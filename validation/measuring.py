"""The live engine as users call it for one run. Only the simulator knows what a rate of "70%" comes to."""

import os

from tailtwin.model.errors import inside
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.result import Result
from tailtwin.real.host import on_this_host
from tailtwin.real.run import Progress, Run
from tailtwin.sim.capacity import with_plain_rates
from tailtwin.traces.export import export_otlp
from tailtwin.traces.scratch import check_output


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
    check_output(otlp)
    deployment = deploy(scenario, set)
    with inside(name_of(scenario)):
        deployment, scale = on_this_host(deployment, scale_to_host)
        run = Run(*with_plain_rates(deployment), scale, record=otlp is not None)
        result = run.run(progress)
    if otlp is not None:
        export_otlp(run.recording(), otlp)
    return result
