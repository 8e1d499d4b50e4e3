"""The `[logbook]` table: the shared log that handlers reach as `ctx.log`."""

from typing import Annotated, Any

from msgspec import Meta

from tailtwin.model.errors import InputError
from tailtwin.model.schema import Duration, Size, Table, Times, convert
from tailtwin.model.units import MS, nanoseconds, size_bytes

MAX_DATA_BYTES = 16 * 2**20
MAX_NAME_LENGTH = 1024
MAX_TAGS = 1024

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00]*$")]
Replicas = Annotated[int, Meta(ge=1, le=9)]
Threads = Annotated[int, Meta(ge=1, le=1024)]
Machines = Annotated[int, Meta(ge=0, le=256)]


def names_code(database: str) -> bool:
    return ":" in database.rpartition("/")[2]


class Costs(Table, frozen=True):  # type: ignore[misc]
    """What the simulator charges beyond the platform's messages, wake-ups and network."""

    sync: Times = "lognormal(median=125us, p99=400us)"
    write_per_kb: Duration = "1us"
    message: Duration = "8us"  # of a node's own code, for each message that it takes
    inner: Duration = "0s"  # or for each between two roles of one process
    record: Duration = "2us"  # and for each record in it
    index: Duration = "200ns"  # or for each that is only described to an index
    request: Duration = "8us"  # of an engine's own code, for each request of a worker
    direct_read: Duration = "2us"
    database: Times = "200us"
    batching: bool = True  # A node takes all the messages at hand before it sends on what they bring.
    engine_threads: Threads = 1
    threads: Threads = 1  # of each other node


class Faults(Table, frozen=True):  # type: ignore[misc]
    """Simulated only. One fault begins every `interval` on average, and lasts `length`."""

    interval: Duration = "0s"  # none
    length: Times = "exp(20ms)"
    notice: Times = "uniform(1ms, 10ms)"  # how long the control plane takes to miss a node


class Logbook(Table, kw_only=True):
    dir: str | None = None  # live: the journal and the database
    zookeeper: str | None = None  # live: join the cluster at "host:port/path"
    host: str = "127.0.0.1"  # where the other nodes of that cluster reach this one
    session: Duration = "2s"  # how long ZooKeeper takes to miss a node
    database: str | None = None  # an SQLite file, or the "file.py:name" of what makes another `Database`

    book: Name = "default"
    books: Annotated[int, Meta(ge=1, le=10_000_000)] = 1  # requests take turns among this many

    # A simulated cluster. With no storage nodes, the one worker node has every role.
    storage_nodes: Machines | None = None  # 3 if there are several worker nodes
    sequencers: Machines = 3
    logs: Annotated[int, Meta(ge=1, le=32)] = 1
    replicas: Replicas = 3
    metalog_replicas: Replicas = 3
    index_replicas: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    costs: dict[str, Any] = {}  # keys of `Costs`, laid over the platform's
    faults: Faults = Faults()

    cache: Size = "64MB"
    aux: bool = True
    direct_reads: bool = True
    segment: Size = "4MB"
    timeout: Duration = "10s"
    repair: Duration = "50ms"

    gc: bool = True
    gc_interval: Duration = "500ms"
    gc_after: Size = "64KB"
    retention: Duration = "10s"
    rerun_after: Duration = "2s"
    attempts: Annotated[int, Meta(ge=1, le=1_000_000)] = 10
    queue_shards: Annotated[int, Meta(ge=1, le=256)] = 1

    def __post_init__(self) -> None:
        convert(self.costs, Costs, "costs")
        for key in ("timeout", "session", "repair", "gc_interval", "retention", "rerun_after"):
            if nanoseconds(getattr(self, key)) < MS:
                raise InputError(f"{key} must be at least 1ms")
        if size_bytes(self.segment) < 1024:
            raise InputError("segment must be at least 1KB")
        if 0 < nanoseconds(self.faults.interval) < MS:
            raise InputError("faults.interval must be 0, or at least 1ms")
        if self.sequencers == 0:
            raise InputError("sequencers must be at least 1")

    def book_of(self, request: int) -> str:
        return self.book if self.books == 1 else f"{self.book}-{request % self.books}"
