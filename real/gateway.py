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
from cython.cimports.tailtwin.policies.records import COMPLETED, FAILED, NONE, SHED, UNUSED, Origin, Outcome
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
from cython.cimports.tailtwin.real.joins import Joins
from cython.cimports.tailtwin.real.marks import FORWARDED
from cython.cimports.tailtwin.real.messages import (
    ANSWER_MESSAGE,
    AT_JOIN,
    AWAITED,
    CALL_MESSAGE,
    MEASURED,
    Message,
    make_answer,
)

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
        self.offered = self.calls_in_flight = self.first_request = 0
        self.arena = Arena()
        self.node_peers: dict[int, list[Peer]] = {}
        block = self.arena.take(len(self.router.view.nodes) * cython.sizeof(Connections))
        self.nodes = cython.cast(cython.pointer[Connections], block)
        open_recycler(self.calls, self.arena, cython.sizeof(Call))

    def add_node(self, index: int, peers: list[Peer], last_only_relays: bool = False) -> None:
        node = self.nodes + cython.cast(cython.int, index)
        if len(peers) > node.count:
            block = self.arena.take(len(peers) * cython.sizeof(cython.p_void))
            node.peers = cython.cast(cython.pointer[cython.p_void], block)
        node.count = len(peers) - last_only_relays
        for position in range(len(peers)):
            peer = peers[position]
            peer.number, node.peers[position] = index, cython.cast(cython.p_void, peer)
        self.node_peers[index] = peers
        self.set_serving([index], True)

    def set_serving(self, nodes: list[int], is_serving: bool) -> None:
        self.router.set_serving(nodes, is_serving)
        for index in nodes:
            self.nodes[cython.cast(cython.int, index)].is_serving = is_serving

    def serve_far_nodes(self, first_request: int, joins: Joins) -> None:
        self.first_request, self.joins = first_request, joins

    def count_on_from(self, before: list[Gateway]) -> None:
        """Take over the counts of earlier gateways, whose functions are the first of this one's."""
        self.tally.add(before[len(before) - 1].tally.counts())
        self.offered = before[len(before) - 1].offered
        for gateway in before:
            cython.cast(Gateway, gateway).tally = self.tally

    def policy_of(self, kind: str) -> Any:
        return self.router.balancer

    def swap(self, kind: str, policy: Any) -> None:
        self.router.swap(self.contained(policy), self.hub.now_ns)
        self.wake_ns = self.router.balancer.timer_ns

    def contained(self, policy: Any) -> Any:
        """The same policy, whose faults now stop nothing."""
        cython.cast(Policy, policy).contained = True
        return policy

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
        node = peer.number
        if node == NONE:
            return 0
        with cython.gil:
            self.set_serving([node], False)
            for other in self.node_peers.pop(node):  # A late answer on one of them might name another's call.
                other.number = NONE
                other.close()
        for index in range(self.router.calls.capacity):
            if is_running_on(self.router.calls, index, node):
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
                header.request, header.request_started_ns = self.first_request + self.offered, self.hub.now_ns
                header.key = derive(derive(self.requests_key, header.request), FIRST_STEP)
            self.offered += 1
            if self.calls_in_flight >= self.max_backlog or self.hub.held_bytes >= MAX_HELD_BYTES:
                self.tally.count(header.function, SHED, 0)
                return refuse(caller, header, SHED)
        elif header.flags & AT_JOIN:
            return self._count_at_join(caller, message)
        self.calls_in_flight += 1
        origin = cython.declare(Origin)
        fill_origin(cython.address(origin), keep_call(self.calls, caller, message))
        return self._forward(
            self.router.arrive(cython.address(origin), not header.flags & AWAITED, self.hub.now_ns)
        )

    def _count_at_join(self, node: Peer, message: Message) -> int:
        if self.joins is None:
            return refuse(node, message.header, FAILED)
        arrivals = self.joins.count_arrival(message.header.request, message.header.key)
        answer = cython.declare(Message)
        make_answer(cython.address(answer), message.header.tag, COMPLETED, 0)
        answer.header.size_bytes = cython.sizeof(arrivals)
        answer.payload = cython.cast(cython.p_char, cython.address(arrivals))
        return node.post(cython.address(answer))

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
            if not node.is_serving:  # No node that serves has the function.
                index = self._end(index, SHED, cython.NULL)
                continue
            for _ in range(node.count):  # One of this thread's own saves a hop through a mailbox.
                node.next = (node.next + 1) % node.count
                if (
                    cython.cast(cython.p_void, cython.cast(Peer, node.peers[node.next]).thread)
                    == self.hub.holder
                ):
                    break
            mark_call(tagged(record.origin.tag), FORWARDED)
            onward = tagged(record.origin.tag).message[0]
            onward.header.tag = index
            onward.header.flags &= MEASURED
            return cython.cast(Peer, node.peers[node.next]).post(cython.address(onward))
        return 0
