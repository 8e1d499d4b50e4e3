"""What a process can read of its engine's memory in place, with no message and no waiting."""

import cython
import msgspec

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.index import Index
from tailtwin.logbook.messages import ENTRY, Entry

_decode_entry = msgspec.msgpack.Decoder(Entry).decode


@cython.cclass
class View:
    """Until it is given an index and a cache, it has only what this process has remembered."""

    def __init__(self, keeps_aux: bool) -> None:
        self.index: Index | None = None
        self.cache: Cache | None = None
        self.unsent_aux: dict[tuple[int, str], bytes] = {}  # what may not be in the cache yet
        self._keeps_aux = keeps_aux

    def entry(self, seqnum: int) -> Entry | None:
        cached = None if self.cache is None else self.cache.get(seqnum, ENTRY)
        return None if cached is None else _decode_entry(cached)

    def aux(self, seqnum: int, name: str) -> bytes | None:
        aux = None if self.cache is None else self.cache.get(seqnum, name)
        return self.unsent_aux.get((seqnum, name)) if aux is None and self.unsent_aux else aux

    def remember(self, seqnum: int, name: str, aux: bytes) -> None:
        """For this process at once, and for the others after `Port.share_aux`."""
        if self._keeps_aux:
            self.unsent_aux[seqnum, name] = aux
