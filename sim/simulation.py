"""The simulator as users call it."""

from tailtwin.model.errors import inside
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.recorder import Recorder
from tailtwin.model.result import Result
from tailtwin.sim.capacity import with_plain_rates
from tailtwin.sim.environment import Environment
from tailtwin.sim.run import Run


class Simulation(Run):
    """A run that has not started, to which SimPy processes and listeners can be added before `run()`."""

    def __init__(
        self,
        scenario: Source,
        set: Settings | None = None,
        *,
        env: Environment | None = None,
        record: bool = False,
    ) -> None:
        deployment = deploy(scenario, set)
        with inside(name_of(scenario)):
            deployment, capacity_rps = with_plain_rates(deployment)
            super().__init__(deployment, env or Environment(), capacity_rps, Recorder() if record else None)


def simulate(scenario: Source, set: Settings | None = None) -> Result:
    """Run a scenario once: a file, a shipped name, a dict or a `Scenario`. `set` overrides dotted keys."""
    return Simulation(scenario, set).run()
