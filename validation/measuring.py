"""The live engine as users call it for one run. Only the simulator knows what a rate of "70%" comes to."""

from tailtwin.model.errors import inside
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.result import Result
from tailtwin.real.host import on_this_host
from tailtwin.real.run import Progress, Run
from tailtwin.sim.capacity import with_plain_rates


def measure(
    scenario: Source,
    set: Settings | None = None,
    *,
    scale_to_host: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Run a scenario once on the live engine, with the requests that `simulate` would give it."""
    deployment = deploy(scenario, set)
    with inside(name_of(scenario)):
        deployment, scale = on_this_host(deployment, scale_to_host)
        return Run(*with_plain_rates(deployment), scale).run(progress)
