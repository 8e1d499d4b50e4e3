"""Engines on other hosts. A gateway dials each that it knows of, and again when one is lost."""

import asyncio
import math
import random
import shlex
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.plan import Plan
from tailtwin.model.reading import deploy
from tailtwin.model.runtime import MAX_NODES
from tailtwin.real.background import first_of
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End, socket_end
from tailtwin.real.joins import Joins
from tailtwin.real.roster import Member, Roster
from tailtwin.real.scaling import Fleets
from tailtwin.real.station import GREETING_S, Offer
from tailtwin.real.uplinks import GATEWAY_ID_BITS, first_request
from tailtwin.real.wire import Wire, split_address

BEAT_S = REDIAL_S = 0.1
LEAST_SLOTS = 256  # for each group; a node that is being replaced takes two
SCALE_COMMAND_S = 600


@dataclass
class Cluster:
    """What a gateway of its own is told. Its addresses outlast each deployment."""

    secret: bytes
    given: set[str]  # by the user, or by the scale command
    zookeeper: str | None = None
    scale_command: str | None = None
    listed: set[str] = field(default_factory=set)  # in ZooKeeper, as last heard
    dismissed: set[str] = field(default_factory=set)  # by the scaler, and not yet stopped

    @property
    def addresses(self) -> set[str]:
        return (self.given | self.listed) - self.dismissed


def with_spare_slots(deployment: Deployment) -> Deployment:
    """For the router, to which any number of engines may come."""
    settings: dict[str, Any] = {}
    for group in deployment.groups:
        slots = min(max(LEAST_SLOTS, 2 * group.runtime.most_nodes), MAX_NODES // len(deployment.groups))
        settings[deployment.key_of(group, "runtime.max_nodes")] = max(slots, group.runtime.most_nodes)
    return deploy(deployment.scenario, settings | {"faults": []})


class FarNode:
    def __init__(self, address: str, wire: Wire, offer: Offer) -> None:
        self.address, self.identity, self.pid = address, offer.identity, offer.pid
        self._wire, self._numbers = wire, count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._hearing = asyncio.create_task(self._hear())

    async def ask(self, method: str, *arguments: Any) -> Any:
        number = next(self._numbers)
        answer = self._asked[number] = asyncio.get_running_loop().create_future()
        try:
            with suppress(OSError):
                await self._wire.send((number, method, arguments))
            await asyncio.wait([answer, self._hearing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._asked[number]
        if not answer.done():
            raise EngineError(f"the engine {self.address} has gone")
        error, value = answer.result()
        if error is not None:
            raise type(error)(f"the engine {self.address}: {error}")
        return value

    def abandon(self) -> None:
        self._wire.hang_up()

    async def stop(self) -> None:
        """It serves on, for other gateways."""
        self.abandon()

    async def _hear(self) -> None:
        with suppress(OSError, EngineError):
            while True:
                number, *reply = await self._wire.receive()
                if number in self._asked:
                    self._asked[number].set_result(reply)
        self._wire.hang_up()
        await asyncio.sleep(BEAT_S)  # for whatever was writing to fail
        self._wire.close()


class FarNodes(Roster):
    def __init__(self, blueprint: Blueprint, gateway: Any, deployment: Deployment, cluster: Cluster) -> None:
        super().__init__(blueprint, gateway, deployment)
        self._cluster, self._id = cluster, random.getrandbits(GATEWAY_ID_BITS)
        gateway.serve_far_nodes(
            first_request(self._id), Joins(blueprint.joins_fd, Plan(deployment).join_count)
        )
        self._dialled: dict[str, asyncio.Event] = {}  # each is set after its first attempt
        self._is_leaving = False
        if cluster.scale_command:
            if not blueprint.deployment.scaled_groups:
                raise InputError("--scale-command needs runtime.max_nodes, above runtime.nodes")
            self.fleets = Fleets(self, self._add, self._remove)

    async def start(self) -> None:
        self._dial(self._cluster.addresses)
        self.tasks.start(self._keep_dialling())
        self.tasks.start(self.keep_watch())
        await asyncio.gather(*[tried.wait() for tried in self._dialled.values()])

    async def retire(self) -> None:
        self.is_in_charge = False
        while self.gateway.calls_in_flight:
            await asyncio.sleep(BEAT_S / 10)
        self._is_leaving = True
        while self.members:
            await asyncio.sleep(BEAT_S / 10)
        await self.stop()

    async def _keep_dialling(self) -> None:
        while True:
            await asyncio.sleep(REDIAL_S)
            self._dial(self._cluster.addresses)

    def _dial(self, addresses: Iterable[str]) -> None:
        for address in addresses:
            if address not in self._dialled:
                self._dialled[address] = asyncio.Event()
                self.tasks.start(self._attend(address))

    async def _attend(self, address: str) -> None:
        """An engine that drains may have a new release, which is joined before the old one is let go."""
        member, complaint = None, ""
        while address in self._cluster.addresses and not self._is_leaving:
            before, member = member, None
            try:
                member = await self._join(address)
                complaint = ""
                self.log(f"the engine {address} has joined")
            except (OSError, EngineError, InputError, PolicyError) as error:
                if complaint != (complaint := str(error) or "it does not answer") and not before:
                    self.log(f"the engine {address} cannot be joined: {complaint}")
            self._dialled[address].set()
            if before:
                self.set_serving(before, False)
            if member:
                self.tasks.start(self._beat(member, drains := asyncio.Event()))
                await first_of(drains.wait(), member.lost.wait())
            else:
                await asyncio.sleep(REDIAL_S)
        if member:
            self.set_serving(member, False)
        self._dialled.pop(address).set()

    async def _join(self, address: str) -> Member:
        ends: list[End] = []
        wire = node = None
        try:
            async with asyncio.timeout(GREETING_S):
                wire = await Wire.dial(address, self._cluster.secret)
                await wire.send(("join", self._id, list(self.deployment.service_of), self._now_ns()))
                offer: Offer = await wire.receive()
                node, threads = FarNode(address, wire, offer), len(self.hub.threads)
                self._slot_for(offer)
                for _ in range(threads * math.ceil(offer.io_threads / threads)):
                    ends.append(await self._link(address, offer))
                await self.lineage.hand_over(node.ask)
            return self.admit(self._slot_for(offer), node, ends)
        except BaseException:
            for end in ends:
                end.close()
            if node:
                node.abandon()
            elif wire:
                wire.close()
            raise

    async def _link(self, address: str, offer: Offer) -> End:
        wire = await Wire.dial(address, self._cluster.secret)
        try:
            await wire.send(("link", offer.token))
            await wire.receive()
            return socket_end(wire.socket)
        finally:
            wire.close()

    def _slot_for(self, offer: Offer) -> int:
        group = next((group for group in self.deployment.groups if group.name == offer.group), None)
        if group is None:
            raise InputError(f"its group, {offer.group!r}, is not in the gateway's scenario")
        hosted = set(offer.functions)
        for name, service in self.deployment.service_of.items():
            if service in group.pools and name not in hosted:
                raise InputError(f"it lacks the function {name!r}")
        if any(
            member.node.identity == offer.identity and member.is_serving for member in self.members.values()
        ):
            raise InputError("it has joined already, at another address")
        for view in self.gateway.router.view.nodes:
            if view.group == group.name and view.index not in self.members:
                return view.index
        raise InputError("its group is full; raise runtime.nodes")

    async def _beat(self, member: Member, drains: asyncio.Event) -> None:
        try:
            while not member.lost.is_set():
                if await member.node.ask("beat", self._now_ns()):
                    drains.set()
                if self._is_leaving:
                    self.set_serving(member, False)
                if not (member.is_serving or self.in_flight(member)):
                    for method in self.ledger:
                        self.ledger[method][member.node.identity] = await member.node.ask(method)
                    if await member.node.ask("leave"):
                        return self.drop(member, "has been let go")
                await asyncio.sleep(BEAT_S)
        except EngineError:
            self.drop(member, "has gone")

    async def _add(self, slot: int) -> None:
        lines = (await self._run_command("start", self.deployment.group_of(slot).name)).split()
        if not lines:
            raise InputError("the scale command printed no address")
        split_address(address := lines[-1])
        self._cluster.given.add(address)
        with suppress(TimeoutError):
            async with asyncio.timeout(SCALE_COMMAND_S):
                while all(member.node.address != address for member in self.members.values()):
                    await asyncio.sleep(REDIAL_S)

    async def _remove(self, member: Member) -> None:
        self._cluster.dismissed.add(address := member.node.address)
        self._cluster.given.discard(address)
        try:
            await member.lost.wait()
            await self._run_command("stop", address)
        finally:
            self._cluster.dismissed.discard(address)

    async def _run_command(self, *arguments: str) -> str:
        """Its output goes to a file: an engine that it leaves running would keep a pipe open."""
        command = [*shlex.split(self._cluster.scale_command or ""), *arguments]
        with tempfile.TemporaryFile() as output:
            try:
                process = await asyncio.create_subprocess_exec(
                    *command, stdin=asyncio.subprocess.DEVNULL, stdout=output, start_new_session=True
                )
            except OSError as error:
                raise InputError(f"{command[0]}: {error.strerror}") from None
            try:
                await asyncio.wait_for(process.wait(), SCALE_COMMAND_S)
            except TimeoutError:
                process.kill()
            if await process.wait():
                raise EngineError(f"`{shlex.join(command)}` ended with status {process.returncode}")
            output.seek(0)
            return output.read(2**16).decode(errors="replace")

    def _now_ns(self) -> int:
        return time.monotonic_ns() - self.hub.epoch_ns
