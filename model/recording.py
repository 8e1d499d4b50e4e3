"""What was recorded of a run's requests, as numpy tables that have the same columns in both worlds.

An attempt at a call passes these clock readings, of which a shed or timed-out one may lack some (-1):

    sent ─▶ received ─▶ dispatched ─▶ started ─▶ finished ─▶ completed ─▶ answered
    caller  engine      engine        worker     worker      engine       caller

Its legs say where that time went: one inbound (sent to started), one for each stretch that it ran and each
wait, and one outbound (finished to answered). A retry is an attempt of its own, sent as the last one ended.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailtwin.model.deployment import Deployment
from tailtwin.model.recorder import Recorder

STAGES = ("queue", "run_queue", "wake_up", "channel", "network", "work", "wait")
STAGE_NAMES = {stage: stage.replace("_up", "-up").replace("_", " ") for stage in STAGES}
OUTCOMES = ("completed", "failed", "timed out", "shed")
ROLES = ("worker", "engine", "gateway")
ABSENT = -1

Rows = NDArray[Any]


class Leg(IntEnum):
    INBOUND = 0
    RUN = 1
    SLEEP = 2
    OUTBOUND = 3


def _columns(names: str) -> list[Any]:
    return [(name, np.int64) for name in names.split()]


REQUEST = np.dtype(_columns("request kind outcome due_ns answered_ns"))
# `id` counts from 1. `parent` is the id of the caller's attempt, or 0 for a client's call.
AT_ENGINE = np.dtype(
    _columns(
        "request id parent function node thread retry detached outcome received_ns dispatched_ns completed_ns"
    )
)
ATTEMPT = np.dtype(AT_ENGINE.descr + _columns("sent_ns started_ns finished_ns answered_ns"))
LEG = np.dtype([*_columns("request attempt kind from_ns to_ns"), ("stages_ns", np.int64, len(STAGES))])
SLICE = np.dtype(_columns("request node core thread role from_ns to_ns"))  # a thread on a core


@dataclass(frozen=True, repr=False)
class Recording:
    """The measured requests that were answered or, if they outgrew the recorder, `one_in` so many of them."""

    functions: tuple[str, ...]  # what the `function` column counts
    services: tuple[str, ...]  # of each function
    kinds: tuple[str, ...]
    requests: Rows  # in order of their numbers
    attempts: Rows  # by request, then by id; each one's parent is there too
    legs: Rows  # by request
    slices: Rows
    one_in: int

    def __repr__(self) -> str:
        return f"<recording of {len(self.requests):,} requests and {len(self.attempts):,} attempts>"

    @property
    def latencies_ns(self) -> Rows:
        return self.requests["answered_ns"] - self.requests["due_ns"]

    def attempts_of(self, request: int) -> Rows:
        return _rows_of(self.attempts, request)

    def legs_of(self, request: int) -> Rows:
        return _rows_of(self.legs, request)


def tables_of(recorder: Recorder, hand_over: bool = False) -> list[Rows]:
    return list(map(np.frombuffer, recorder.contents(hand_over), (REQUEST, AT_ENGINE, LEG, SLICE)))


def assemble(
    deployment: Deployment, one_in: int, requests: Rows, at_engine: Rows, legs: Rows, slices: Rows
) -> Recording:
    """Join what the clients, the engines and the workers each recorded, reordering their tables in place."""
    legs = _by_request(legs, np.isin(legs["request"], requests["request"]))
    attempts = np.full(len(at_engine), ABSENT, ATTEMPT)
    attempts[list(AT_ENGINE.names or ())] = _rearranged(at_engine, np.argsort(at_engine["id"]))
    ids = np.ascontiguousarray(attempts["id"])
    is_known = np.isin(legs["attempt"], ids)

    def read_off(reading: str, among: Rows, end: str) -> None:
        """Set each attempt's `reading` to the latest `end` among its legs."""
        among = among & is_known
        np.maximum.at(attempts[reading], np.searchsorted(ids, legs["attempt"][among]), legs[end][among])

    is_inbound, is_run = legs["kind"] == Leg.INBOUND, legs["kind"] == Leg.RUN
    read_off("sent_ns", is_inbound, "from_ns")
    read_off("started_ns", is_inbound & np.isin(legs["attempt"], legs["attempt"][is_run]), "to_ns")
    read_off("finished_ns", is_run, "to_ns")
    read_off("answered_ns", legs["kind"] == Leg.OUTBOUND, "to_ns")
    is_whole = _without_orphans(attempts, (attempts["sent_ns"] >= 0) & (attempts["answered_ns"] >= 0))
    return Recording(
        functions=tuple(deployment.service_of),
        services=tuple(deployment.service_of.values()),
        kinds=tuple(deployment.mix),
        requests=_by_request(requests),
        attempts=_by_request(attempts, is_whole),
        legs=legs,
        slices=slices,
        one_in=one_in,
    )


def _without_orphans(attempts: Rows, is_kept: Rows) -> Rows:
    """A call that nobody waits for may still be under way at the end, and its callees then have no place."""
    ids, parents = attempts["id"], attempts["parent"]
    while (orphans := is_kept & (parents != 0) & ~np.isin(parents, ids[is_kept])).any():
        is_kept = is_kept & ~orphans
    return is_kept


def _by_request(rows: Rows, is_kept: Rows | None = None) -> Rows:
    order = np.argsort(rows["request"], kind="stable")
    return _rearranged(rows, order if is_kept is None else order[is_kept[order]])


def _rearranged(rows: Rows, order: Rows) -> Rows:
    """`rows[order]` in their own memory, a column at a time: the tables are most of what a process holds."""
    for column in rows.view(np.int64).reshape(-1, rows.itemsize // 8).T:
        column[: len(order)] = column[order]
    return rows[: len(order)]


def _rows_of(rows: Rows, request: int) -> Rows:
    # numpy's own search would first copy the whole column, as it is not contiguous.
    numbers = rows["request"]
    return rows[bisect_left(numbers, request) : bisect_right(numbers, request)]
