"""The live gateway. It carries messages, under the hub's lock; the router decides."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.tailtwin.model.draws import (
    FIRST_STEP,
    FOR_POLICIES,
    FOR_REQUESTS,
    NEVER,
    derive,
    root_key,
)
from cython.cimports.tailtwin.model.memory import Arena, open_recycler
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import FAILED, NONE, SHED, UNUSED, Origin, Outcome
from cython.cimports.tailtwin.policies.router import Router
from cython.cimports.tailtwin.policies.tally import Tally
from cython.cimports.tailtwin.real.calls import (
    Call,
    end_call,
    fill_origin,
    is_running_on,
    keep_call,
    mark_call,
    refuse,
    tagged,
)
from cython.cimports.tailtwin.real.gateway import Connections
from cython.cimports.tailtwin.real.hub import Hub, Peer, Role
from cython.cimports.tailtwin.real.marks import FORWARDED
from cython.cimports.tailtwin.real.messages import ANSWER_MESSAGE, AWAITED, CALL_MESSAGE, MEASURED, Message

from tailtwin.model.deployment import Deployment
from tailtwin.policies.choosing import new_policy

MAX_HELD_BYTES = cython.declare(cython.longlong, 1_000_000_000)


class Gateway(Role):
    tally: Tally

    def __init__(self, hub: Hub, deployment: Deployment, max_backlog: int) -> None:
        self.hub, self.max_backlog = hub, max_backlog
        self.hub.gateway = self
        seed = deployment.scenario.seed
        self.requests_key = root_key(seed, FOR_REQUESTS)
        self.router = Router(
            deployment, new_policy("balancer", deployment.balancer), root_key(seed, FOR_POLICIES)
        )
        self.router.balancer.contained = True
        self.wake_ns = self.router.balancer.timer_ns
        self.tally = Tally(self.router.view.functions)
        self.function_count = len(self.tally.names)
        self.offered = self.calls_in_flight = 0
        self.arena = Arena()
        self.node_peers: list[Peer] = []
        block = self.arena.take(len(self.router.view.nodes) * cython.sizeof(Connections))
        self.nodes = cython.cast(cython.pointer[Connections], block)
        open_recycler(self.calls, self.arena, cython.sizeof(Call))

    def add_node(self, index: int, peers: list[Peer]) -> None:
        node = self.nodes + cython.cast(cython.int, index)
        node.count = len(peers)
        node.peers = cython.cast(
            cython.pointer[cython.p_void], self.arena.take(node.count * cython.sizeof(cython.p_void))
        )
        for position in range(node.count):
            peer = peers[position]
            peer.number, node.peers[position] = index, cython.cast(cython.p_void, peer)
        self.node_peers += peers

    def policy_of(self, kind: str) -> Any:
        return self.router.balancer

    def swap(self, kind: str, policy: Any) -> None:
        cython.cast(Policy, policy).contained = True
        self.router.swap(policy, self.hub.now_ns)
        self.wake_ns = self.router.balancer.timer_ns

    def older_than(self, age_ns: float) -> int:
        """How many clients' calls have been in flight for longer than that."""
        before_ns, count = cython.cast(cython.double, self.hub.now_ns - age_ns), 0
        for index in range(self.router.calls.capacity):
            record = self.router.calls.records + index
            if record.state != UNUSED and record.origin.parent_function == NONE:
                count += record.received_ns < before_ns
        return count

    def hear(self, peer: Peer, message: Message) -> bool:
        header = message.header
        if header.kind == CALL_MESSAGE and 0 <= header.function < self.function_count:
            self._on_call(peer, message)
            return True
        if header.kind != ANSWER_MESSAGE or header.outcome > SHED:
            return False
        if not is_running_on(self.router.calls, header.tag, peer.number):
            return False
        self._forward(self._end(header.tag, header.outcome, message))
        return True

    def lose(self, peer: Peer) -> int:
        """The calls of a client that has gone run on, unanswered. Those on a node that has gone fail."""
        for index in range(0 if peer.number == NONE else self.router.calls.capacity):
            if is_running_on(self.router.calls, index, peer.number):
                self._forward(self._end(index, FAILED, cython.NULL))
        return 0

    def expire(self) -> int:
        self.router.balancer.tick(self.hub.now_ns)
        self.wake_ns = self.router.balancer.timer_ns
        return 0

    def _on_call(self, caller: Peer, message: Message) -> int:
        header = message.header
        if caller.number == NONE:
            header.deadline_ns, header.parent_function = NEVER, NONE
            if header.request == NONE:  # Only the load generator numbers its own requests.
                header.request, header.request_started_ns = self.offered, self.hub.now_ns
                header.key = derive(derive(self.requests_key, header.request), FIRST_STEP)
            self.offered += 1
            if self.calls_in_flight >= self.max_backlog or self.hub.held_bytes >= MAX_HELD_BYTES:
                self.tally.count(header.function, SHED, 0)
                return refuse(caller, header, SHED)
        self.calls_in_flight += 1
        origin = cython.declare(Origin)
        fill_origin(cython.address(origin), keep_call(self.calls, caller, message))
        return self._forward(
            self.router.arrive(cython.address(origin), not header.flags & AWAITED, self.hub.now_ns)
        )

    def _end(self, index: int, outcome: Outcome, result: Message) -> int:
        """Returns the call that may be forwarded in its place, or NONE."""
        record = self.router.calls.records + index
        if record.origin.parent_function == NONE:
            self.tally.count(record.origin.function, outcome, self.hub.now_ns - record.received_ns)
        self.calls_in_flight -= 1
        end_call(self.calls, tagged(record.origin.tag), outcome, result)
        return self.router.complete(index, outcome, self.hub.now_ns)

    def _forward(self, index: int) -> int:
        while index != NONE:
            record = self.router.calls.records + index
            node = self.nodes + record.host
            for _ in range(node.count):  # One of this thread's own saves a hop through a mailbox.
                node.next = (node.next + 1) % node.count
                if (
                    cython.cast(cython.p_void, cython.cast(Peer, node.peers[node.next]).thread)
                    == self.hub.holder
                ):
                    break
            if not cython.cast(Peer, node.peers[node.next]).closed:
                mark_call(tagged(record.origin.tag), FORWARDED)
                onward = tagged(record.origin.tag).message[0]
                onward.header.tag = index
                onward.header.flags &= MEASURED
                return cython.cast(Peer, node.peers[node.next]).post(cython.address(onward))
            index = self._end(index, FAILED, cython.NULL)
        return 0
