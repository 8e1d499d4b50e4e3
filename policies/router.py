"""The gateway's bookkeeping: calls in flight on each node, the cap on them, and the balancer's choice.

Like the dispatcher it has no clock and does no I/O. Each input returns the call to forward now, or NONE;
that call's record names its node as `host`.
"""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import NEVER, derive
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.balancer import Balancer
from cython.cimports.tailtwin.policies.handover import catch_up
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, ON_COMPLETE, ON_START, Hook, bit
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import (
    NONE,
    PENDING,
    QUEUED,
    RUNNING,
    Candidates,
    NodeLoad,
    NodeLoads,
    Origin,
    Outcome,
    copy_origin,
)
from cython.cimports.tailtwin.policies.table import CallTable
from cython.cimports.tailtwin.policies.views import NodeView, View

from tailtwin.model.deployment import Deployment


class Router:
    def __init__(self, deployment: Deployment, balancer: Balancer, key: int) -> None:
        self.arena = Arena()
        self.calls = CallTable()
        self.view = View(tuple(deployment.service_of), tuple(deployment.service_of.values()))
        self.balancer = balancer
        self.cap, self.overheard = deployment.runtime.gateway_cap, 0
        self.absent: set[int] = set()
        self.listeners: dict[str, Policy] = {}
        self._find_candidates(deployment, self._add_nodes(deployment))
        self.balancer.attach(self.view, key, 0)
        self.room = self.cap * len(self.view.nodes) or NEVER
        self.first_held = self.last_held = NONE
        self.received = 0

    def swap(self, balancer: Balancer, now_ns: int) -> None:
        new = cython.cast(Balancer, balancer, typecheck=True)
        new.attach(self.view, derive(self.balancer.stream.key, self.received), now_ns)
        new.nodes_of, self.balancer = self.balancer.nodes_of, new
        catch_up(new, self.calls)

    def add_listener(self, group: str, scaler: Policy, key: int, now_ns: int) -> None:
        """Let a group's scaler hear of the gateway's calls, in place of the one before."""
        cython.cast(Policy, scaler).attach(self.view, key, now_ns)
        self.listeners[group] = scaler
        self.overheard |= cython.cast(Policy, scaler).listening

    def set_serving(self, nodes: list[int], serving: bool) -> None:
        """Only the nodes that serve get new calls, unless a function has none that does."""
        before = max(1, len(self.view.nodes) - len(self.absent))
        self.absent = self.absent - set(nodes) if serving else self.absent | set(nodes)
        self.room += self.cap * (max(1, len(self.view.nodes) - len(self.absent)) - before)
        self._list_serving()

    def arrive(self, origin: Origin, capped: bool, now_ns: int) -> int:
        """A call that a worker waits for must not be `capped`: its own caller may hold the last place."""
        call = self.calls.take()
        record = self.calls.records + call
        self.received += 1
        record.id = self.received
        copy_origin(record.origin, origin)
        record.deadline_ns = origin.deadline_ns
        record.received_ns = now_ns
        record.started_ns = NEVER
        record.callees_queued_ns = record.attempt = 0
        record.outcome = PENDING
        record.capped = capped
        self._tell(ON_ARRIVAL, call, now_ns)
        if self.room > 0 or not capped:
            return self._route(call, now_ns)
        record.state = QUEUED
        record.later = NONE
        if self.first_held == NONE:
            self.first_held = call
        else:
            self.calls.records[self.last_held].later = call
        self.last_held = call
        return NONE

    def complete(self, call: int, outcome: Outcome, now_ns: int) -> int:
        record = self.calls.records + call
        record.outcome = outcome
        self.nodes[record.host].in_flight -= 1
        self.room += record.capped
        self._tell(ON_COMPLETE, call, now_ns)
        self.calls.give_back(call)
        held = self.first_held
        if held == NONE or self.room <= 0:
            return NONE
        self.first_held = self.calls.records[held].later
        return self._route(held, now_ns)

    def _route(self, call: int, now_ns: int) -> int:
        record = self.calls.records + call
        candidates = self.candidates + record.origin.function
        node = candidates.nodes[self.balancer.ask_pick(record, candidates.nodes, candidates.count, now_ns)]
        node.in_flight += 1
        self.room -= record.capped
        record.host = node.index
        record.state = RUNNING
        record.started_ns = now_ns
        self._tell(ON_START, call, now_ns)
        return call

    def _tell(self, hook: Hook, call: int, now_ns: int) -> int:
        if self.balancer.listening & bit(hook):
            self.balancer.tell(hook, self.calls.records + call, now_ns)
        return self._tell_listeners(hook, call, now_ns) if self.overheard & bit(hook) else 0

    def _tell_listeners(self, hook: Hook, call: int, now_ns: int) -> int:
        with cython.gil:
            for listener in self.listeners.values():
                cython.cast(Policy, listener).tell(hook, self.calls.records + call, now_ns)
        return 0

    def _add_nodes(self, deployment: Deployment) -> list[list[NodeView]]:
        """Returns their views, group by group."""
        count = sum([group.runtime.most_nodes for group in deployment.groups])
        self.nodes = cython.cast(cython.pointer[NodeLoad], self.arena.take(count * cython.sizeof(NodeLoad)))
        views: list[NodeView] = []
        by_group = []
        for group in deployment.groups:
            for _ in range(group.runtime.most_nodes):
                view = NodeView()
                view.arena, view.index, view.group = self.arena, len(views), group.name
                view.record = self.nodes + view.index
                view.record.index, view.record.cores = view.index, group.runtime.cores
                views.append(view)
            by_group.append(views[len(views) - group.runtime.most_nodes :])
        self.view.nodes = tuple(views)
        return by_group

    def _find_candidates(self, deployment: Deployment, nodes_by_group: list[list[NodeView]]) -> int:
        size_bytes = len(self.view.services) * cython.sizeof(Candidates)
        self.candidates = cython.cast(cython.pointer[Candidates], self.arena.take(size_bytes))
        self.hosts_of: list[tuple[NodeView, ...]] = []
        first_with: dict[tuple[int, ...], int] = {}  # Functions in the same groups share one list of nodes.
        for function in range(len(self.view.services)):
            service = self.view.services[function]
            groups = tuple([index for index, group in enumerate(deployment.groups) if service in group.pools])
            twin = cython.cast(cython.int, first_with.setdefault(groups, function))
            if twin != function:
                self.candidates[function] = self.candidates[twin]
                self.hosts_of.append(self.hosts_of[twin])
                continue
            self.hosts_of.append(tuple([view for index in groups for view in nodes_by_group[index]]))
            block = self.arena.take(len(self.hosts_of[function]) * cython.sizeof(cython.p_void))
            self.candidates[function].nodes = cython.cast(NodeLoads, block)
        return self._list_serving()

    def _list_serving(self) -> int:
        nodes_of = self.balancer.nodes_of = []
        serving: dict[int, tuple[NodeView, ...]] = {}
        for function in range(len(self.hosts_of)):
            hosts, candidates = self.hosts_of[function], self.candidates + function
            if id(hosts) not in serving:
                views = tuple([view for view in hosts if view.index not in self.absent]) or hosts
                serving[id(hosts)] = views
                for position in range(len(views)):
                    candidates.nodes[position] = cython.cast(NodeView, views[position]).record
            nodes_of.append(serving[id(hosts)])
            candidates.count = len(nodes_of[function])
        return 0
