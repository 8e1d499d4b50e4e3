"""What every process of a live system is told when it starts."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError
from tailtwin.model.logbook import Logbook
from tailtwin.model.runtime import Runtime
from tailtwin.policies.scheduler import count_listeners
from tailtwin.real.host import check_has_engine, check_processes, cpus_by_node
from tailtwin.real.mid_tier import check_mid_tier
from tailtwin.real.programs import check_languages

if TYPE_CHECKING:
    from tailtwin.real.far_nodes import Cluster

NO_LIMIT = 2**31 - 1


class LogAccess(NamedTuple):
    """How a worker reaches the shared log's engine. The last three are descriptors."""

    settings: Logbook
    mark: bytes
    run_id: str
    door: int
    index_memory: int
    cache_memory: int


@dataclass
class Blueprint:
    deployment: Deployment
    max_backlog: int = NO_LIMIT  # clients' calls in flight
    max_queue: int = NO_LIMIT  # calls in one pool's queue, past which a client's is shed
    logs: bool = False  # handlers' tracebacks and workers' deaths, to standard error
    transcribe: bool = False
    joins_fd: int = -1
    log: LogAccess | None = None
    scratch: str | None = None  # for the log of a measured run that names no folder
    store: str = ""  # the path of the services' stores
    marks: str | None = None  # the path of their memory, if the run is recorded
    private_files: list[str] = field(default_factory=list)  # that no sandbox may see
    joins_are_far: bool = False  # their gateway counts them
    cluster: "Cluster | None" = None  # for a gateway whose engines stand alone
    grpc_port: int | None = None
    own_settings: dict[str, Any] = field(default_factory=dict)  # laid over whatever is deployed
    epoch_ns: int = field(default_factory=time.monotonic_ns)
    cpus: list[list[int]] = field(init=False)  # by node

    def __post_init__(self) -> None:
        check_has_engine(self.deployment)
        for group in self.deployment.groups:
            check_mid_tier(self.deployment, group)
        check_processes(self.deployment)
        check_languages(self.deployment)
        self.cpus = cpus_by_node(self.deployment)
        if self.has_executors and not self.is_embedded:
            raise InputError('runtime: live executors are those of one node, with gateway = "embedded"')
        if self.has_executors and self.deployment.scenario.logbook is not None:
            raise InputError(
                "logbook: live executors cannot reach the shared log; choose another runtime.preset"
            )
        if self.has_executors and self.transcribe:
            raise InputError("executors decide over a table that they share, which no transcript can replay")

    @property
    def has_executors(self) -> bool:
        return any(group.runtime.has_executors for group in self.deployment.groups)

    @property
    def is_embedded(self) -> bool:
        """Whether the gateway lives in the engine's process."""
        return self.deployment.runtime.gateway == "embedded" and len(self.cpus) == 1

    @property
    def shared_fds(self) -> list[int]:
        """What every node and launcher inherits."""
        return [self.joins_fd, *(self.log[-3:] if self.log else ())]

    @property
    def front_runtime(self) -> Runtime:
        return self.deployment.groups[0].runtime if self.is_embedded else self.deployment.runtime

    @property
    def front_threads(self) -> int:
        if self.has_executors:
            return count_listeners(self.deployment)
        if self.is_embedded:
            return self.deployment.groups[0].runtime.io_threads
        return self.deployment.runtime.gateway_threads

    def io_cpus(self, node: int, thread: int) -> list[int]:
        """A gateway of its own and the load generator go where the first node's first I/O thread does."""
        runtime = self.deployment.group_of(node).runtime
        is_pinned = runtime.pin or (runtime.has_executors and not runtime.emulate_cores)
        return [self.cpus[node][thread]] if is_pinned else self.cpus[node]

    def worker_cpus(self, node: int) -> list[int]:
        runtime = self.deployment.group_of(node).runtime
        return self.cpus[node][runtime.io_threads * runtime.pin :]
