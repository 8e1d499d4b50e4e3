from typing import Any

from tailtwin.real.hub import Peer

GATEWAY_ID_BITS: int

class Uplink(Peer):
    offset_ns: int
    carrying: int
    def __init__(self, gateway_id: int, theirs: list[str], ours: list[str]) -> None: ...

class Uplinks:
    def __init__(self, engine: Any) -> None: ...
    def relay_through(self, links: list[Uplink]) -> None: ...

def first_request(gateway_id: int) -> int: ...
