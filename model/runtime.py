"""A runtime is a choice along a few axes. The named runtimes are presets of them."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from tailtwin.model.application import WorkerCount, Workers
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.schema import Duration, Table, convert

MAX_CORES = 1024
MAX_NODES = 10_000
DEFAULT_PRESET = "tailtwin"

Cores = Annotated[int, Meta(ge=1, le=MAX_CORES)]
Nodes = Annotated[int, Meta(ge=1, le=MAX_NODES)]


class Runtime(Table, kw_only=True):
    """A `[runtime]` table with its preset filled in."""

    preset: str
    nodes: Nodes = 1
    max_nodes: Nodes | None = None  # for a scaler
    cores: Cores = 8
    workers: WorkerCount | Workers = Workers()  # for the pools that give no bounds of their own
    threads: Literal["per-worker", "event-loop", "per-core"]
    dispatcher_cores: Cores | None = None  # the executors that take the network; by default, half
    emulate_cores: bool = False  # on the live engine, an executor sleeps through its work
    mid_tier: bool | list[str] = False  # services under the threading policy; true is those that clients call
    channel: Literal["pipe", "ring", "tcp"]
    internal_calls: Literal["local", "gateway"] = "local"
    server: Literal["engine", "rpc", "proxy"] = "engine"  # what receives a service's calls
    waiting: Literal["block", "poll", "spin"]
    spin: Duration = "50us"
    io_threads: Cores = 1
    pin: bool = False
    isolation: Literal["process", "sandbox"] = "process"  # of each service's workers, on the live engine
    timeout: Duration = "30s"  # on the live engine, for the functions that have none of their own
    grace: Duration = "100ms"  # for a thread to give up a call that timed out; 0 never replaces it
    max_queue: Annotated[int, Meta(ge=1, le=10**9)] = 1024  # when serving: a longer queue sheds clients
    client_timeout: Duration = "10s"  # when serving: for a client that stalls within a request or a response
    gateway: Literal["remote", "local", "embedded"]
    gateway_threads: Cores = 2
    node_timeout: Duration = "1s"  # for a gateway to give up on a node that is silent; 0 never does
    gateway_cap: Annotated[int, Meta(ge=0, le=MAX_NODES * 1000)] = 0  # calls in flight per node; 0 is no cap

    @property
    def has_executors(self) -> bool:
        return self.threads == "per-core"

    @property
    def dispatchers(self) -> int:
        return self.dispatcher_cores or max(1, self.cores // 2)

    @property
    def most_nodes(self) -> int:
        return self.max_nodes or self.nodes

    def __post_init__(self) -> None:
        if self.most_nodes < self.nodes:
            raise InputError(f"max_nodes ({self.max_nodes}) is below nodes ({self.nodes})")
        if self.has_executors and self.dispatchers > self.cores:
            raise InputError(f"dispatcher_cores ({self.dispatchers}) is above cores ({self.cores})")
        if self.has_executors and (self.pin or self.server != "engine"):
            raise InputError("executors are pinned, and take their own calls; leave pin and server out")
        if self.mid_tier and (self.has_executors or self.server == "proxy"):
            raise InputError("mid_tier needs threads of its own, which executors and proxies do not have")
        if self.emulate_cores and not self.has_executors:
            raise InputError('emulate_cores needs an executor on each core, as in the "pyrosome" preset')
        if self.server != "engine" and (self.pin or self.gateway == "embedded"):
            raise InputError(
                f'with server = "{self.server}" there is no engine to pin, or to hold the gateway'
            )
        if self.pin and self.cores <= self.io_threads:
            raise InputError("pin gives each I/O thread a core of its own, so cores must be above io_threads")


PRESETS: dict[str, dict[str, Any]] = {
    "nightcore": {"threads": "per-worker", "channel": "pipe", "waiting": "block", "gateway": "remote"},
    "tailtwin": {"threads": "event-loop", "channel": "ring", "waiting": "spin", "gateway": "embedded"},
    "mutune": {
        "threads": "per-worker",
        "mid_tier": True,
        "channel": "ring",
        "waiting": "block",
        "gateway": "embedded",
    },
    "pyrosome": {
        "threads": "per-core",
        "channel": "ring",
        "waiting": "spin",
        "spin": "200us",
        "grace": "1s",
        "gateway": "embedded",
    },
    "rpc": {
        "threads": "per-worker",
        "channel": "ring",
        "waiting": "block",
        "gateway": "remote",
        "server": "rpc",
    },
    "openfaas": {
        "threads": "per-worker",
        "channel": "tcp",
        "waiting": "block",
        "gateway": "remote",
        "server": "proxy",
        "internal_calls": "gateway",
        "gateway_threads": 16,
    },
}
PRESET_POLICIES = {
    "nightcore": {"balancer": "random", "concurrency": "nightcore", "ordering": "fifo"},
    "tailtwin": {"balancer": "least-loaded", "concurrency": "unlimited", "ordering": "oldest-request"},
    "mutune": {"balancer": "round-robin", "concurrency": "unlimited", "ordering": "fifo"},
    "pyrosome": {"balancer": "least-loaded", "concurrency": "unlimited", "ordering": "fifo"},
    "rpc": {"balancer": "round-robin", "concurrency": "unlimited", "ordering": "fifo"},
    "openfaas": {"balancer": "round-robin", "concurrency": "unlimited", "ordering": "fifo"},
}
# For the runtimes that have executors, a mid-tier or `max_nodes`.
OTHER_POLICIES = {
    "placement": "earliest-idle",
    "threading": "mutune",
    "scaler": "kubernetes",
    "cut": "adaptive",
}


def resolve_runtime(given: dict[str, Any], key: str = "runtime") -> Runtime:
    preset = given.get("preset", DEFAULT_PRESET)
    with inside(f"{key}.preset"):
        if not isinstance(preset, str) or preset not in PRESETS:
            raise unknown("preset", preset, PRESETS)
    return convert({"preset": preset} | PRESETS[preset] | given, Runtime, key)
