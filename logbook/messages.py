"""What the roles say to each other. Nobody changes a message once it is sent."""

from typing import NamedTuple

import msgspec

ENTRY = ""  # the name under which a cache has a record itself; all others are auxiliary data

Tag = int | str
Stream = tuple[int, int, int]  # one shard of one log in one term: (term, log, shard)
Run = tuple[int, int, int]  # records of a shard that one cut ordered: (first id, count, first seqnum)


class Entry(msgspec.Struct, array_like=True, gc=False):
    """A record as it is stored or, if `trim_before` is set, a trim."""

    book: str
    tags: tuple[Tag, ...] = ()
    data: bytes = b""
    trim_before: int = 0


class Floor(NamedTuple):
    """A LogBook's records below `seqnum` are gone, for whoever has reached `position`."""

    book: str
    seqnum: int
    position: int


class Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    term: int  # A node that has not heard of this term yet keeps the message until it has.


class Cut(Message):
    """An entry of a metalog. Each holds all that is still needed of those before, so none can be missed."""

    log: int
    number: int
    end: int  # the sequence number that the next record will get
    counts: list[int]  # the global progress vector: how many records of each shard are ordered
    runs: list[list[Run]]  # by shard: those that its engine or a storage node may not know yet


class Store(Message):
    """Engine to storage: records with consecutive ids."""

    log: int
    shard: int
    first_id: int
    entries: list[Entry]
    ordered: int  # how many of the shard's records the engine knows the place of


class Trouble(Message):
    """Storage to engine: why the disk takes nothing, or `None` now that it does."""

    reason: str | None


class Progress(Message):
    """Storage to the primary: by shard, how many records are on disk, and of how many their order is."""

    log: int
    shards: list[tuple[int, int, int]]  # (shard, stored, settled)


class Propose(Message):
    cut: Cut


class Accepted(Message):
    log: int
    number: int


class AskCut(Message):
    """To the primary, from one who may have missed a cut."""

    log: int
    known: int


class Seal(Message):
    log: int


class Sealed(Message):
    last: Cut


class Follow(Message):
    """Index to storage: describe a shard's records from `start` on, now and as they are ordered."""

    log: int
    shard: int
    start: int
    floors_seen: tuple[int, int]  # the storage node's incarnation, and a version of its floors


class Described(Message):
    """Storage to index: all of a shard's records from `start` to `end`, without their data."""

    log: int
    shard: int
    start: int
    end: int
    count: int | None  # of the shard's records below `end`; `None` if there is more to be asked for
    entries: list[tuple[int, Entry]]
    floors: list[Floor] = []  # these account for the records that are left out
    floors_seen: tuple[int, int] | None = None


class Floors(Message):
    """Engine to storage: what may be reclaimed."""

    floors: list[Floor]
    version: int


class FloorsKept(Message):
    version: int


class Fetch(Message):
    ticket: int
    shard: int
    seqnum: int
    book: str


class Fetched(Message):
    """With none of the last three, the node has not yet learnt the record's place."""

    ticket: int
    entry: Entry | None = None
    floor: Floor | None = None
    damage: str | None = None


class Read(msgspec.Struct, array_like=True, tag=True, gc=False):
    """A worker's question: the first record from `bound` on, or the last before it."""

    book: str
    tag: Tag | None
    bound: int
    forward: bool
    position: int
    with_entry: bool = True
    aux_name: str | None = None
    wait_ns: int = 0  # for such a record to be appended


class Locate(Message):
    """To an engine that has the index, from one that does not."""

    ticket: int
    read: Read


class Located(Message):
    ticket: int
    place: tuple[int, int, int, int]  # as `Index.find` gives it


class SetAux(msgspec.Struct, array_like=True, tag=True, gc=False):
    values: dict[tuple[int, str], bytes]  # by sequence number and name


class Append(Entry, tag=True):
    pass


class Found(msgspec.Struct, array_like=True, tag=True, gc=False):
    seqnum: int  # 0 if there is no such record
    floor: int
    position: int
    entry: Entry | None = None
    aux: bytes | None = None


class Failed(msgspec.Struct, array_like=True, tag=True, gc=False):
    reason: str


Request = Append | Read | SetAux
Answer = int | Found | Failed | None
PeerMessage = (
    Cut | Store | Trouble | Progress | Propose | Accepted | AskCut | Seal | Sealed | Follow | Described
    | Floors | FloorsKept | Fetch | Fetched | Locate | Located
)  # fmt: skip
