"""What a serving engine says of itself."""

from tailtwin.model.result import Calls, FunctionResult, Latency, Record, Requests


class PoolStatus(Record):
    """Summed over the nodes."""

    workers: int
    running: int
    queued: int
    pids: list[int]


class Status(Record, kw_only=True):
    """Counts run from the start. Requests that are still in flight count as unfinished."""

    pid: int
    url: str | None
    uptime_s: float
    preset: str
    cores: int
    cpu_s: float
    policies: dict[str, str]
    requests: Requests
    calls: Calls
    latency_us: Latency  # at the gateway
    functions: dict[str, FunctionResult]
    pools: dict[str, PoolStatus]
    connections: int
    lost_workers: int  # that died, or were dropped for nonsense
    errors: dict[str, str]  # the first traceback of each handler that raised
    faults: list[str]  # of the policies that are in place

    def __str__(self) -> str:
        from tailtwin.model.display import as_text
        from tailtwin.real.display import status_view

        return as_text(status_view(self))
