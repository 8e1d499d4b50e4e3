"""The nodes that a gateway has now. It notices one that dies or freezes, and remembers what each has done."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import EngineError
from tailtwin.model.units import SECOND, nanoseconds
from tailtwin.real.background import Tasks, log
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End
from tailtwin.real.hub import Peer
from tailtwin.real.lineage import Lineage
from tailtwin.real.nodes import Node
from tailtwin.real.status import NodeStatus

PINGS = 4  # in a node's timeout. They are counted, not timed, so a gateway's own pause condemns nobody.
MOST_REMEMBERED = 1000
DRAIN_CHECK_S = 0.005

# By method and then by node: the last answer to each question whose answers only ever grow.
Ledger = dict[str, dict[str, Any]]


@dataclass(eq=False)
class Member:
    slot: int  # the router's number for it
    node: Any  # it has `ask`, `identity`, `address` and `pid`
    peers: list[Peer]
    is_serving: bool = False
    lost: asyncio.Event = field(default_factory=asyncio.Event)


class Roster:
    """By itself it has only a node that is in the gateway's process."""

    def __init__(self, blueprint: Blueprint, gateway: Any, deployment: Deployment | None = None) -> None:
        """`deployment` is the one that the gateway was made from, if that is not the blueprint's."""
        self.blueprint, self.gateway, self.hub = blueprint, gateway, gateway.hub
        self.deployment = deployment or blueprint.deployment
        self.members: dict[int, Member] = {}
        self.ledger: Ledger = {"reading": {}, "cpu_ns": {}}
        self.tasks, self.is_in_charge = Tasks(), False
        self.fleets: Any = None  # if it has scalers
        self.timeout_s = nanoseconds(self.deployment.runtime.node_timeout) / SECOND
        self.lineage = Lineage()
        gateway.set_serving(list(range(len(gateway.router.view.nodes))), False)

    async def start(self) -> None:
        with self.hub:
            node = Node(self.hub, self.blueprint, 0)
            node.engine.gateway, peer = self.hub.local_peers()
            self.gateway.add_node(0, [peer])
        self.members[0] = Member(0, node, [], is_serving=True)
        await node.start()

    def take_charge(self) -> None:
        """Its gateway has the clients now."""
        self.is_in_charge = True
        if self.fleets:
            self.fleets.start()

    async def stop(self) -> None:
        await self.tasks.cancel()
        members, self.members = self.members, {}
        await asyncio.gather(*[member.node.stop() for member in members.values()])

    async def retire(self) -> None:
        """Once its gateway takes no more: stop, when all that was taken has ended."""
        self.is_in_charge = False
        while not await self.is_idle():
            await asyncio.sleep(DRAIN_CHECK_S)
        await self.take_readings()
        await self.stop()

    async def is_idle(self) -> bool:
        return all(await self.ask("is_idle")) and not self.gateway.calls_in_flight

    async def ask(self, method: str, *arguments: Any) -> list[Any]:
        """A node that is lost meanwhile is left out, or answers as it last did."""
        nodes = [member.node for _, member in sorted(self.members.items())]
        answers = await asyncio.gather(
            *[node.ask(method, *arguments) for node in nodes], return_exceptions=True
        )
        fresh = {}
        for node, answer in zip(nodes, answers, strict=True):
            if not isinstance(answer, BaseException):
                fresh[node.identity] = answer
            elif method == "deploy" or not isinstance(answer, EngineError):
                raise answer
        return [*fresh.values(), *self._remembered(method, fresh)]

    async def take_readings(self) -> None:
        for method in self.ledger:
            await self.ask(method)

    def status(self) -> list[NodeStatus]:
        views = self.gateway.router.view.nodes
        return [
            NodeStatus(
                member.node.address,
                member.node.pid,
                views[slot].group,
                member.is_serving,
                views[slot].in_flight,
            )
            for slot, member in sorted(self.members.items())
        ]

    def unserved(self) -> list[str]:
        """The services that no node serves now."""
        groups = [
            self.deployment.group_of(slot) for slot, member in self.members.items() if member.is_serving
        ]
        return sorted(set(self.deployment.service_of.values()).difference(*[group.pools for group in groups]))

    def admit(self, slot: int, node: Any, ends: Sequence[End]) -> Member:
        member = self.members[slot] = Member(slot, node, [Peer() for _ in ends], is_serving=True)
        loop = asyncio.get_running_loop()
        with self.hub:
            self.gateway.add_node(slot, member.peers, bool(self.deployment.group_of(slot).mid_tier))
            for peer, end in zip(member.peers, ends, strict=True):
                peer.on_closed = lambda _: loop.call_soon_threadsafe(self.drop, member, "has gone")
                peer.open(self.gateway, end)
        return member

    def set_serving(self, member: Member, is_serving: bool) -> None:
        with self.hub:
            if not member.peers[0].closed:
                member.is_serving = is_serving
                self.gateway.set_serving([member.slot], is_serving)

    def in_flight(self, member: Member) -> int:
        return self.gateway.router.view.nodes[member.slot].in_flight

    def drop(self, member: Member, cause: str = "") -> None:
        """The calls that it has fail."""
        if member.lost.is_set():
            return
        member.lost.set()
        member.is_serving = False
        with self.hub:
            member.peers[0].close()
        member.node.abandon()
        if self.members.pop(member.slot, None) and cause:
            self.log(f"the engine {member.node.address or member.node.pid} {cause}")

    def log(self, text: str) -> None:
        if self.blueprint.logs:
            log(text)

    async def keep_watch(self) -> None:
        while self.timeout_s:
            await asyncio.sleep(self.timeout_s / PINGS)
            with self.hub:
                unanswered = {
                    member: max(peer.ping() for peer in member.peers) for member in self.members.values()
                }
            for member, count in unanswered.items():
                if count > PINGS:
                    self.drop(member, f"has not answered for {self.timeout_s:g} s")

    def _remembered(self, method: str, fresh: dict[str, Any]) -> list[Any]:
        if method not in self.ledger:
            return []
        last = self.ledger[method]
        gone = [identity for identity in last if identity not in fresh]
        for identity in gone[:-MOST_REMEMBERED]:
            del last[identity]
        last |= fresh
        answers = [last[identity] for identity in gone[-MOST_REMEMBERED:]]
        return [answer._replace(pools={}) for answer in answers] if method == "reading" else answers
