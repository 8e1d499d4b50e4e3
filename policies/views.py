"""What a policy written in Python sees: only what a live engine could know, and none of it writable."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.records import NONE, CallRecord, NodeLoad, Pool

OUTCOMES = ("completed", "failed", "timed out", "shed", None)


class Call:
    """One attempt at a call, as it stood when the policy was asked."""

    record: CallRecord
    view: View

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def function(self) -> str:
        return self.view.functions[self.record.origin.function]

    @property
    def service(self) -> str:
        return self.view.services[self.record.origin.function]

    @property
    def parent(self) -> str | None:
        """The function that made the call; `None` for a client."""
        function = self.record.origin.parent_function
        return None if function == NONE else self.view.functions[function]

    @property
    def request(self) -> int:
        return self.record.origin.request

    @property
    def attempt(self) -> int:
        return self.record.attempt

    @property
    def request_started_ns(self) -> int:
        return self.record.origin.request_started_ns

    @property
    def received_ns(self) -> int:
        return self.record.received_ns

    @property
    def started_ns(self) -> int | None:
        return None if self.record.started_ns == NEVER else self.record.started_ns

    @property
    def deadline_ns(self) -> int | None:
        """When its own timeout, or that of a caller that waits for it, runs out."""
        return None if self.record.deadline_ns == NEVER else self.record.deadline_ns

    @property
    def callees_queued_ns(self) -> int:
        """How long the calls that it made have spent in this node's queues."""
        return self.record.callees_queued_ns

    @property
    def outcome(self) -> str | None:
        return OUTCOMES[self.record.outcome]

    def __repr__(self) -> str:
        return f"<call {self.id} of {self.function}, for request {self.request}>"


class PoolView:
    """A service's workers on this node, as they are now."""

    arena: Arena
    record: Pool
    index: int
    name: str

    @property
    def workers(self) -> int:
        return self.record.workers

    @property
    def min_workers(self) -> int:
        return self.record.min_workers

    @property
    def max_workers(self) -> int:
        return self.record.max_workers

    @property
    def running(self) -> int:
        return self.record.running

    @property
    def queued(self) -> int:
        return self.record.queued

    @property
    def limit(self) -> int:
        return self.record.limit

    def __repr__(self) -> str:
        return f"<pool {self.name}: {self.running} of {self.workers} running, {self.queued} queued>"


class NodeView:
    """A node as the gateway sees it now."""

    arena: Arena
    record: NodeLoad
    index: int
    group: str

    @property
    def in_flight(self) -> int:
        return self.record.in_flight

    @property
    def cores(self) -> int:
        return self.record.cores

    def __repr__(self) -> str:
        return f"<node {self.index}: {self.in_flight} in flight>"


class View:
    """A policy's `self.view`: an engine's `cores`, `pools` and `executors`, or the gateway's `nodes`."""

    arena: Arena
    pool_records: Pool

    def __init__(self, functions: tuple[str, ...], services: tuple[str, ...]) -> None:
        self.functions = functions
        self.services = services  # of each function
        self.cores = 0
        self.nodes: tuple[NodeView, ...] = ()
        self.executors: tuple[Any, ...] = ()  # a `CoreView` of each, if the node has them
        self.pool_names: tuple[str, ...] = ()
        self._pool_views: tuple[PoolView, ...] = ()

    @property
    def pools(self) -> dict[str, PoolView]:
        return dict(zip(self.pool_names, self.pool_views(), strict=True))

    @property
    def running(self) -> int:
        return sum([self.pool_records[index].running for index in range(len(self.pool_names))])

    @property
    def queued(self) -> int:
        return sum([self.pool_records[index].queued for index in range(len(self.pool_names))])

    def pool_views(self) -> tuple[PoolView, ...]:
        # Made on first use: compiled policies need none.
        if not self._pool_views:
            views = []
            for index in range(len(self.pool_names)):
                view = PoolView()
                view.arena, view.record = self.arena, self.pool_records + index
                view.index, view.name = index, self.pool_names[index]
                views.append(view)
            self._pool_views = tuple(views)
        return self._pool_views

    def snapshot(self, record: CallRecord) -> Call:
        call = cython.cast(Call, Call.__new__(Call))
        call.record[0] = record[0]
        call.view = self
        return call
