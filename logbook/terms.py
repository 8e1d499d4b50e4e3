"""A term is one configuration: who orders, stores and indexes each physical log."""

from bisect import bisect_right
from functools import cache, lru_cache
from hashlib import blake2b
from typing import Literal

import msgspec

from tailtwin.logbook.messages import Cut

TOKENS_PER_LOG = 128
FAMILY_MARK = "\0"  # What follows it in a LogBook's name has no say in the choice of its log.

Role = Literal["engine", "storage", "sequencer", "controller"]


class Member(msgspec.Struct, frozen=True, order=True):
    """A process. One that has a disk keeps its name through a restart, but never its incarnation."""

    name: str
    incarnation: int
    roles: tuple[Role, ...]
    address: str = ""


class Layout(msgspec.Struct, frozen=True):
    """What the administrator asks for."""

    logs: int = 1
    replicas: int = 3
    metalog_replicas: int = 3
    index_replicas: int | None = None  # every engine


class LogPlan(msgspec.Struct, frozen=True):
    sequencers: tuple[str, ...]  # the primary first
    shards: tuple[tuple[str, ...], ...]  # the storage nodes of each engine's shard
    indexes: tuple[str, ...]


class Term(msgspec.Struct, frozen=True):
    number: int
    layout: Layout
    members: tuple[Member, ...]
    engines: tuple[str, ...]  # each has the shard of its own number in every log
    logs: tuple[LogPlan, ...]
    endings: tuple[Cut, ...]  # the last cut of each log of the term before

    def log_of_book(self, book: str) -> int:
        return 0 if len(self.logs) == 1 else _log_of(book.partition(FAMILY_MARK)[0], len(self.logs))

    def has(self, member: Member) -> bool:
        return member in self.members


def majority(count: int) -> int:
    return count // 2 + 1


def named(members: tuple[Member, ...], role: Role) -> tuple[str, ...]:
    return tuple(member.name for member in members if role in member.roles)


def plan_term(number: int, layout: Layout, members: tuple[Member, ...], endings: tuple[Cut, ...]) -> Term:
    """Deal the members out, in turn, to the logs and their shards."""
    engines, storage, sequencers = (named(members, role) for role in ("engine", "storage", "sequencer"))
    indexes = layout.index_replicas or len(engines)
    logs = tuple(
        LogPlan(
            _dealt(sequencers, log, layout.metalog_replicas),
            tuple(_dealt(storage, log + shard, layout.replicas) for shard in range(len(engines))),
            _dealt(engines, log * indexes, indexes),
        )
        for log in range(layout.logs)
    )
    return Term(number, layout, members, engines, logs, endings)


def _dealt(names: tuple[str, ...], first: int, count: int) -> tuple[str, ...]:
    return tuple(names[(first + step) % len(names)] for step in range(min(count, len(names))))


def _point(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()


@cache
def _ring(logs: int) -> list[tuple[bytes, int]]:
    return sorted((_point(f"{log}/{token}"), log) for log in range(logs) for token in range(TOKENS_PER_LOG))


@lru_cache(maxsize=4096)
def _log_of(family: str, logs: int) -> int:
    """Consistent hashing: another log takes books from each of the others, and moves no more."""
    ring = _ring(logs)
    return ring[bisect_right(ring, (_point(family), 0)) % len(ring)][1]
