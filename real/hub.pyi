from collections.abc import Callable
from typing import Any

from tailtwin.real.channels import End

class Role:
    hub: Hub

class Peer:
    number: int
    closed: bool
    on_closed: Callable[[Any], object] | None
    def open(self, role: Any, end: End) -> None: ...
    def close(self) -> None: ...

class IoThread:
    def run(self) -> None: ...

class Hub:
    threads: list[IoThread]
    epoch_ns: int
    now_ns: int
    held_bytes: int
    def __init__(self, thread_count: int, waiting: str, spin: str | float, epoch_ns: int) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *raised: object) -> None: ...
    def record(self, path: str) -> None: ...
    def local_peers(self) -> tuple[Peer, Peer]: ...
