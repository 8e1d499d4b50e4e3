"""What a serving engine says of itself."""

import uuid
from typing import Any, Literal

from msgspec import field

from tailtwin.model.result import Calls, FunctionResult, Latency, Record, Requests, ThreadingUse

Cause = Literal["certified", "forced", "scheduled", "guard", "fault"]  # The last two are roll-backs.


class PoolStatus(Record):
    """Summed over the nodes."""

    workers: int
    running: int
    queued: int
    pids: list[int]


class NodeStatus(Record):
    address: str | None  # of an engine that stands alone
    pid: int
    group: str
    is_serving: bool  # and not draining
    in_flight: int


class Application(Record):
    """A scenario as it was deployed. The same tables may name code that has changed, so each has an id."""

    tables: dict[str, Any]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class LogStatus(Record):
    """Of one process of the shared log."""

    name: str
    pid: int
    term: int
    members: list[str]
    journal_bytes: int
    index_bytes: int
    trouble: str | None  # why its disk takes nothing

    def __str__(self) -> str:
        from tailtwin.model.display import as_text, line

        sizes = f"journal {self.journal_bytes / 2**20:,.1f} MB, index {self.index_bytes / 2**20:,.1f} MB"
        summary = f"Log node {self.name}: term {self.term} of {len(self.members)} nodes, {sizes}."
        return as_text(line("\n".join(filter(None, [summary, self.trouble]))))


class SwapRecord(Record):
    uptime_s: float
    kind: str
    before: str
    after: str
    cause: Cause
    reason: str  # of a roll-back
    pause_us: float  # for how long nothing was dispatched, on the node where that was longest


class Swaps(Record):
    swaps: list[SwapRecord]

    def view(self) -> Any:
        from tailtwin.real.display import swaps_view

        return swaps_view(self.swaps)

    def __str__(self) -> str:
        from tailtwin.model.display import as_text

        return as_text(self.view())


class Status(Record, kw_only=True):
    """Counts run from the start. Requests that are still in flight count as unfinished."""

    pid: int
    url: str | None
    grpc: str | None = None  # its address
    nodes: list[NodeStatus] = []
    uptime_s: float
    preset: str
    cores: int
    cpu_s: float
    policies: dict[str, str]
    swaps: list[SwapRecord]  # the oldest first
    requests: Requests
    calls: Calls
    latency_us: Latency  # at the gateway
    functions: dict[str, FunctionResult]
    pools: dict[str, PoolStatus]
    connections: int
    threading: ThreadingUse | None = None
    lost_workers: int  # that died, or were dropped for nonsense
    errors: dict[str, str]  # the first traceback of each handler that raised
    faults: list[str]  # of the policies that are in place
    log: LogStatus | None = None

    def __str__(self) -> str:
        from tailtwin.model.display import as_text
        from tailtwin.real.display import status_view

        return as_text(status_view(self)) + (f"\n{self.log}" if self.log else "")
