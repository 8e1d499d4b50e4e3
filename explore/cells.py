"""One run of a sweep, and the form in which it travels to another process."""

import pickle
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tailtwin.explore.shipping import FilesNeeded, Manifest, relocated, unpack
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, PolicyError
from tailtwin.model.pickling import pickled
from tailtwin.model.result import Result, version
from tailtwin.model.scenario import Scenario
from tailtwin.model.usercode import own_traceback
from tailtwin.sim.environment import Environment
from tailtwin.sim.litter import tidying_up
from tailtwin.sim.run import Run


class Cell(NamedTuple):
    """One run. Its scenario's rates are numbers."""

    scenario: Scenario
    replication: int
    capacity_rps: float | None

    @property
    def seed(self) -> int:
        return (self.scenario.seed + self.replication) % 2**63

    def simulate(self) -> Result:
        seeded = replace(self.scenario, seed=self.seed)
        with tidying_up():
            return Run(Deployment(seeded), Environment(), self.capacity_rps).run()


class RunFailed(PolicyError):
    """A run ended in an exception of some other kind, or took its process with it."""


class Parcel:
    """Any executor can pickle one, even if it holds classes from a script or a notebook."""

    def __init__(self, cell: Cell | bytes, manifest: Manifest, release: str) -> None:
        self.cell, self.manifest, self.release = cell, manifest, release

    def __reduce__(self) -> tuple[Any, ...]:
        # It stays bytes until it is opened: the modules that it needs may not be in place before then.
        cell = self.cell if isinstance(self.cell, bytes) else pickled(self.cell)
        return Parcel, (cell, self.manifest, self.release)


def run_parcel(parcel: Parcel, contents: dict[str, bytes] | None) -> bytes:
    """The result as JSON, less its scenario, which the sender has."""
    if parcel.release != version():
        raise InputError(f"a worker has tailtwin {version()}, but the sweep is from {parcel.release}")
    prefix = unpack(parcel.manifest, contents, at_home=isinstance(parcel.cell, Cell))
    try:
        cell = parcel.cell if isinstance(parcel.cell, Cell) else pickle.loads(parcel.cell)
        if parcel.manifest.digests:
            cell = cell._replace(scenario=relocated(cell.scenario, parcel.manifest, prefix))
        result = cell.simulate()
    except (InputError, PolicyError) as error:
        raise type(error)(str(error).replace(prefix, "")) from None
    except (Exception, SystemExit) as error:
        raise RunFailed(own_traceback(error).replace(prefix, "")) from None
    finally:
        if not prefix and not parcel.manifest.is_in_place:  # An edit may have come before they were loaded.
            raise FilesNeeded
    errors = {function: text.replace(prefix, "") for function, text in result.errors.items()}
    return msgspec.json.encode(replace(result, scenario={}, errors=errors))
