"""A scenario: everything that one run needs, in either world."""

from typing import Annotated, Any

from msgspec import Meta, field

from tailtwin.model.application import Function, RequestKind, Service
from tailtwin.model.errors import InputError
from tailtwin.model.faults import Fault
from tailtwin.model.load import Load
from tailtwin.model.logbook import Logbook
from tailtwin.model.runtime import Cores, Nodes
from tailtwin.model.schema import Duration, Table

# For a run that is made from a scenario to measure something else: none of what the scenario does over time.
NOTHING_SCHEDULED: dict[str, Any] = {"window": None, "swaps": [], "faults": []}


class Policies(Table):
    """Each is a name, a table with `use` and parameters or, from Python, a policy or its class."""

    balancer: Any = None
    concurrency: Any = None
    cut: Any = None
    ordering: Any = None
    placement: Any = None
    scaler: Any = None
    threading: Any = None


class Swap(Policies, kw_only=True):
    """Policies that take over on every node, so long after the warm-up."""

    at: Duration

    def __post_init__(self) -> None:
        if not self.by_kind:
            raise InputError('a swap needs a policy, such as ordering = "lifo"')
        if any(isinstance(chosen, dict) and "use" not in chosen for chosen in self.by_kind.values()):
            raise InputError("a swapped policy's table needs `use`, which names the policy")

    @property
    def by_kind(self) -> dict[str, Any]:
        given = {kind: getattr(self, kind) for kind in Policies.__struct_fields__}
        return {kind: chosen for kind, chosen in given.items() if chosen is not None}


class Group(Table):
    """Nodes that are alike. What a group leaves out comes from the scenario's own tables."""

    nodes: Nodes | None = None
    cores: Cores | None = None
    services: list[str] | None = None  # all of them, by default
    runtime: dict[str, Any] = {}
    policies: Policies = field(default_factory=Policies)


class Scenario(Table, kw_only=True):
    """As it was written: `runtime` and `platform` hold only what differs from their presets."""

    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 1
    duration: Duration = "10s"
    warmup: Duration = "1s"
    window: Duration | None = None  # of the result's figures over time
    tape: str | None = None  # the file of recorded calls that an import wrote
    functions: dict[str, Function] = {}
    services: dict[str, Service] = {}
    requests: dict[str, RequestKind] = {}
    load: Load = field(default_factory=Load)
    runtime: dict[str, Any] = {}
    groups: dict[str, Group] = {}
    platform: dict[str, Any] = {}
    logbook: Logbook | None = None
    policies: Policies = field(default_factory=Policies)
    swaps: list[Swap] = []
    faults: list[Fault] = []

    @property
    def service_of(self) -> dict[str, str]:
        return {name: function.service or name for name, function in self.functions.items()}
